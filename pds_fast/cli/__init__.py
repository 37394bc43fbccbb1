"""The ``pds-fast`` command."""
