"""The loss, penalty and intercept as one function of w, with approximations of its Hessian."""
