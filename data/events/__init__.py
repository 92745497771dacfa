"""From a table of events, and tables of users and items, to rows with histories."""
