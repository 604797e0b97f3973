# SPDX-License-Identifier: GPL-2.0
"""Sphinx's settings, for `make htmldocs`."""

project = "rxe_rs"
highlight_language = "none"
html_show_copyright = False
nitpicky = True
