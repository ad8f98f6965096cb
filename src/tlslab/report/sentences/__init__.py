"""Everything that a report says in words."""
