"""Real `up` on the stand-in for GitHub, through kills, failing requests and a full disk: `python -m tests.soak`.

`stage.py` sets it up, `abuse.py` does the harm, `drive.py` sees it through, and `audit.py` judges what is left.
"""
