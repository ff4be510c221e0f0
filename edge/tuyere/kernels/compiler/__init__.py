"""From a kernel's Python to machine code. A flashed gateway never imports this."""
