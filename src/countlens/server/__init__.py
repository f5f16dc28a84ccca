"""`countlens serve`: the HTTP interface, and the page that counts, corrects and fine-tunes."""
