"""Expressions and value tables to standalone modules, through the templates."""
