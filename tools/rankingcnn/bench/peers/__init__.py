"""The programs that we are measured against. Each builds its net from the same prototxt as we do."""
