"""Tables in text files, as people save them."""
