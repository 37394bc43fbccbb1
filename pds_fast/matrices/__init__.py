"""In-memory storage formats of X, and conversion from the containers that users pass."""
