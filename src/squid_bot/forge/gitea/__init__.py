"""Gitea and Forgejo, behind the forge's protocols."""
