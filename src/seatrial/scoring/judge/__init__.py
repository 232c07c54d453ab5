"""Model judges: what they are shown, how their replies are checked, and how their votes count."""
