"""Files that users bring, read at the edge into demur's own records; and other systems' files, written as views."""
