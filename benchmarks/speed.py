"""Ours and the peers side by side, on one thread each. It writes the tables of docs/performance.md.

Name sections to run only those. Keep the machine otherwise idle.
"""

import sys

import common  # noqa: F401  It limits the threads, so it must come before NumPy.
from growth import growth
from peers import engine, learner, rollouts
from waits import waits

if __name__ == "__main__":
    sections = {section.__name__: section for section in (engine, learner, rollouts, waits, growth)}
    for name in sys.argv[1:] or sections:
        sections[name]()
