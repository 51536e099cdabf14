"""What every detector behind an HTTP address shares."""
