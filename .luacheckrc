std = "lua51"
max_line_length = 120

files["lua"] = { read_globals = { "redis", "cjson", "KEYS", "ARGV" } }
files["bench"] = { std = "luajit", read_globals = { "wrk" }, globals = { "setup", "init", "request", "response", "done", "tally" } }
