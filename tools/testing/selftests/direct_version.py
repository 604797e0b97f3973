#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Prints rxedv_version() of the first device, which is opened before librxedv is asked for.

With --probe, librxedv is also loaded and closed again before all else.
"""

import ctypes
import sys

verbs = ctypes.CDLL("libibverbs.so.1")
if "--probe" in sys.argv:
    ctypes.CDLL(None).dlclose(ctypes.c_void_p(ctypes.CDLL("librxedv.so.1")._handle))
verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
verbs.ibv_open_device.restype = ctypes.c_void_p
context = verbs.ibv_open_device(ctypes.c_void_p(verbs.ibv_get_device_list(None)[0]))
print(ctypes.CDLL("librxedv.so.1").rxedv_version(ctypes.c_void_p(context)))
