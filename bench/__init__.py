"""Speed and quality measurements. `python -m bench --help` lists them."""
