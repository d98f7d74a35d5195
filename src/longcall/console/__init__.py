"""The web pages: secrets, the inbox of questions, and the operator's view. `site.py` is the way in."""
