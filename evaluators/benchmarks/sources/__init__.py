"""From a declared file or a user's own table to prompts."""
