"""Usage: python q_python_tick.py PORT COMMAND_THAT_ENDS_THE_DAY"""

import subprocess
import sys

import numpy
from qpython.qcollection import qlist, qtable
from qpython.qconnection import QConnection
from qpython.qtype import QDOUBLE_LIST, QLONG_LIST, QSYMBOL_LIST


def main(port, end_the_day):
    trade = numpy.bytes_("trade")
    with QConnection("127.0.0.1", port) as feed, QConnection("127.0.0.1", port) as subscriber:
        name, empty = subscriber(".u.sub", trade, qlist(["PY", "THON"], qtype=QSYMBOL_LIST))
        assert name == trade and empty.dtype.names == ("time", "sym", "price", "size")

        columns = [
            qlist(["PY", "OTHER", "THON"], qtype=QSYMBOL_LIST),
            qlist([1.5, 2.5, 3.5], qtype=QDOUBLE_LIST),
            qlist([1, 2, 3], qtype=QLONG_LIST),
        ]
        feed.sendAsync(".u.upd", trade, columns)
        feed.sendAsync(".u.upd", trade, [numpy.bytes_("PY"), numpy.float64(4.5), numpy.int32(4)])
        feed(".u.upd", trade, qtable(["sym", "price", "size"], columns))
        stored = list(feed("exec size from trade where sym in `PY`THON"))
        subprocess.run(end_the_day, shell=True, check=True)

        heard = []
        while (message := subscriber.receive())[0] == b"upd":
            heard += list(message[2]["size"])
        assert heard == [1, 3, 4, 1, 3] and sorted(stored) == sorted(heard)
        assert message[0] == b".u.end" and message[1] == feed(".u.d")
        print(f"qpython: published and heard {len(heard)} trades and the day's end")


main(int(sys.argv[1]), sys.argv[2])
