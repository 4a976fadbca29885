"""squid-bot.toml, the environment, and where state is kept."""
