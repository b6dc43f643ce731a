package script_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPythonResults(t *testing.T) {
	newBench(t, python).expect(t,
		example{code: `
def grade(kilos):
    return "heavy" if kilos > limit else "light"

weighed = []
for name, text in input.items():
    try:
        weighed.append((int(text), name))
    except ValueError:
        pass
weighed.sort(reverse=True)
[f"{name.title()}: {grade(kilos)}" for kilos, name in weighed]`,
			input: `{"pears":"3","figs":"?","plums":"40"}`, args: `{"limit":10}`, output: `["Plums: heavy","Pears: light"]`},
		example{code: `
count: int = count + 1
def bump():
    global count
    count += 1
try:
    bump()
    if count: return [count + n for n in (0, 1)]
except:
    return "caught"
"not reached"`, args: `{"count":1}`, output: "[3,4]"},
		example{code: "if input: return 1\n2", output: "2"},
		example{code: "if input:\n  1\nelse:\n  try:\n    1 / 0\n  except Exception:\n    2", output: "2"},
		example{code: "from math import *\nfloor(2.5)", output: "2"},
		example{code: "a = 1", output: "null"},
		example{code: "input + 1", input: "9007199254740993", output: "9007199254740994"},
		example{code: "from decimal import Decimal\n[Decimal(str(input)) * 2, input * 2, f'{input}']", input: "1250.10", output: `[2500.20,2500.2,"1250.10"]`},
		example{code: "import copy\ncopy.deepcopy(input)", input: "[1.10]", output: "[1.10]"},
		example{code: `
from datetime import *
from zoneinfo import ZoneInfo
[datetime(2031, 7, 1, tzinfo=ZoneInfo("Europe/Oslo")), datetime.strptime("2031", "%Y").date(), timedelta(minutes=1), {2, 1}, {3: range(2)}]`,
			output: `["2031-07-01T00:00:00+02:00","2031-01-01",60.0,[1,2],{"3":[0,1]}]`},
		example{code: "import dataclasses\n@dataclasses.dataclass\nclass Crate:\n  kilos: int\nreturn Crate(2)", output: `{"kilos":2}`},
		example{code: `
import base64, bisect, calendar, collections, csv, difflib, fractions, functools, hashlib, heapq, hmac, html, ipaddress, itertools
import json, operator, random, re, statistics, string, textwrap, time, typing, unicodedata, urllib.parse, uuid, zlib
from xml.etree import ElementTree
time.sleep(0.001)
[hashlib.sha256(b"").hexdigest()[:4], len(str(uuid.uuid4())), ElementTree.fromstring("<a>b</a>").text, len("é".encode("cp1252"))]`, output: `["e3b0",36,"b",1]`},
	)
}

func TestPythonErrors(t *testing.T) {
	newBench(t, python).expect(t,
		example{code: "def f():\n  return input['a']\nreturn f()", error: "line 2: KeyError: 'a'"},
		example{code: "import json\n\njson.loads('{')", error: "line 3: JSONDecodeError"},
		example{code: "\nbreak", error: "line 2: SyntaxError"},
		example{code: "import sys\nsys.exit(4)", error: "line 2: SystemExit: 4"},
		example{code: "float('nan')", error: "ValueError: the result holds nan"},
		example{code: "b'x'", error: "TypeError: the result holds a value of type bytes"},
		example{code: "a = []\na.append(a)\na", error: "ValueError: the result is nested too deeply"},
		example{code: "{1: 1, '1': 2}", error: `the result cannot be used: the key "1" appears twice`},
	)
}

func TestPythonWithoutEnd(t *testing.T) {
	const late = "the script ran past its time limit of 200 ms"
	newBench(t, python).expect(t,
		example{code: "import time\nwhile True:\n  try: time.sleep(9)\n  except: pass", timeoutMs: 200, error: "line 3: " + late},
		example{code: "import re\nre.match('(a+)+$', 'a' * 60 + 'b')", timeoutMs: 200, error: "line 2: " + late},
		example{code: "sum(range(10 ** 15))", timeoutMs: 200, error: late},
		example{code: "def f(): f()\nf()", error: "line 1: RecursionError"},
		example{code: "import json\njson.loads('[' * 10 ** 6)", error: "line 2: RecursionError"},
		example{code: "a = []\nwhile True: a.append('x' * 300 + str(len(a)))", error: "line 2: the script ran past its memory limit of 512 MiB"},
		example{code: "import ctypes\nctypes.string_at(0)", error: "the script's interpreter stopped: Segmentation fault"},
		example{code: "import os\nos._exit(0)", error: "the script's interpreter stopped: it exited without a result"},
		example{code: "1", output: "1"},
	)
}

func TestPythonReads(t *testing.T) {
	newBench(t, python).expectReads(t, map[string]string{
		`return steps["Weigh crate"]["structured"]["kilos"]`: "steps/Weigh crate/structured/kilos",
		`input["a"].get("b")`:                                "input/a",
		`input["a"][input["key"]]["b"]`:                      "input/a,input/key",
		`f"{input['a'][0]}" # steps`:                         "input/a",
		"import re\nre.compile(input['a'])":                  "input/a",
		`"a" in input`:                                       "input",
		`eval("inp" + "ut")`:                                 "input,steps",
		`globals()["input"]`:                                 "input,steps",
		`(lambda: 0).__globals__`:                            "input,steps",
		"from __main__ import input as data":                 "input,steps",
		`input_args["rate"]`:                                 "",
	})
}

func TestWithoutPython(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	b := newBench(t, python)
	const reason = "Python scripts cannot run here: python3 is not on the PATH"
	assert.Contains(t, b.check(t, "1").GetError(), reason)
	b.expect(t, example{code: "1", error: reason})
}
