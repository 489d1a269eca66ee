std = "lua51"
max_line_length = 120

files["lua"] = { read_globals = { "redis", "cjson", "KEYS", "ARGV" } }
-- wrk finds a script's hooks, and shares its counters, as globals.
files["bench"] = { std = "luajit", read_globals = { "wrk" }, allow_defined_top = true, ignore = { "131" } }
