#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0
"""Usage: check_dissection.py CAPTURE SRQ...

Has tshark dissect a capture of the xrc test every_operation, which went to each SRQ in turn.

tshark names the XRC opcodes but has no XRCETH: it shows all that follows the BTH as one field. So
the SRQ number is taken from the start of that.
"""

import re
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

# Less the two sends with invalidate, for which user space has no key that a target accepts.
OPERATIONS = (
    "SEND First", "SEND Middle", "SEND Last", "SEND Last with Immediate", "SEND Only",
    "SEND Only with Immediate", "RDMA WRITE First", "RDMA WRITE Middle", "RDMA WRITE Last",
    "RDMA WRITE Last with Immediate", "RDMA WRITE Only", "RDMA WRITE Only with Immediate",
    "RDMA READ Request", "RDMA READ response First", "RDMA READ response Middle",
    "RDMA READ response Last", "RDMA READ response Only", "Acknowledge", "ATOMIC Acknowledge",
    "CmpSwap", "FetchAdd",
)  # fmt: skip
RESPONSE = re.compile("response|acknowledge")


def main() -> None:
    capture, srqs = sys.argv[1], [int(number) for number in sys.argv[2:]]
    report = subprocess.check_output(["tshark", "-n", "-r", capture, "-T", "pdml"])
    names, numbers = set(), []
    for packet in ElementTree.fromstring(report).iter("packet"):
        fields = {field.get("name"): field.attrib for field in packet.iter("field")}
        shown = fields["infiniband.bth.opcode"]["showname"]
        match = re.fullmatch(r"Opcode: .*\(XRC\) - (.*) \(\d+\)", shown)
        assert match, f"not XRC: {shown}"
        name = match[1].lower()
        names.add(name)
        if not RESPONSE.search(name):
            numbers.append(int(fields["infiniband.vendor"]["value"][:8], 16))
    expected = {operation.lower() for operation in OPERATIONS}
    assert names == expected, f"opcodes differ in {names ^ expected}"
    # A retransmission may go back to the first SRQ, so this is the order of first appearance.
    seen = list(dict.fromkeys(numbers))
    assert seen == srqs, f"requests name {seen}, not {srqs}"
    print(f"{len(numbers)} requests and {len(names)} opcodes checked")


if __name__ == "__main__":
    main()
