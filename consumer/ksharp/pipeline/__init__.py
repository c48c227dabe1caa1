"""Puts roles, clients and observers together from settings."""
