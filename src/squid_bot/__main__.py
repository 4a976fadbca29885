"""`python -m squid_bot` is `squid-bot`."""

from squid_bot.cli.main import main

main()
