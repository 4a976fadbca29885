"""`dashboard.svg`. Only this package imports matplotlib."""
