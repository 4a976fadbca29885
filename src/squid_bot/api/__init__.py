"""What an operator can ask and do. The command line, `top`, the phone and the report reach the fleet only here."""
