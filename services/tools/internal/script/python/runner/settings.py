"""What the server passes in the environment, which is then emptied."""

import os

SYSCALL_FILTER = bytes.fromhex(os.environ["SYSCALL_FILTER"])
MAX_MEMORY = int(os.environ["MAX_MEMORY"])
MAX_DEPTH = int(os.environ["MAX_DEPTH"])
MAX_LOG = int(os.environ["MAX_LOG"])
MAX_OUTPUT = int(os.environ["MAX_OUTPUT"])
MAX_REPLY = int(os.environ["MAX_REPLY"])
os.environ.clear()
