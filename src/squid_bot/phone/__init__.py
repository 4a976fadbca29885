"""The channel to the owner's phone: questions, commands, alerts and the digest. It spends no tokens."""
