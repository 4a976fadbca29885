"""One SQLite database for each repository. The loops meet here."""
