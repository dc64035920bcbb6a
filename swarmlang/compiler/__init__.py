"""From syntax trees to checked IR. It runs none of the user's code and opens no socket."""
