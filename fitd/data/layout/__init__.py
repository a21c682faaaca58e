"""Where the table lies in a text file or a sheet: its header, its rows and what surrounds them."""
