"""The frontend's runtime support: what runs when compiled code calls back into Python."""
