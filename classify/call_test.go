package classify

import (
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/wire"
)

// raised names the strictest thing that a call's findings ask for, or is empty.
func raised(call Call) string {
	var worst Finding
	for _, f := range call.Findings {
		worst.Class, worst.Risk, worst.OpenWorld = max(worst.Class, f.Class), max(worst.Risk, f.Risk), worst.OpenWorld || f.OpenWorld
	}
	switch {
	case worst.Class != ClassUnknown:
		return worst.Class.String()
	case worst.OpenWorld:
		return "open"
	case worst.Risk != RiskUnknown:
		return worst.Risk.String()
	}
	return ""
}

func one(name, value string) wire.Value { return wire.EmptyObject.With(name, wire.String(value)) }

func TestCredentialPathsInEverySpelling(t *testing.T) {
	read, vague := judgeOne(define(t, "read_file", "", "path")), judgeOne(define(t, "get_thing", "", "which"))
	for _, path := range []string{
		".env", "./.env", "app/.env.production", "/srv/.ENV", "/srv/prod.env", "/srv/.env/", "/srv/.env/x/..", " .env\n",
		"~/.ssh/id_ed25519", "/home/u/.ssh", "/home/u/.ssh/notes.md", "id_rsa", "$HOME/.aws/credentials", "/a/server.pem",
		"/proc/self/environ", "/etc/./shadow", "/etc//shadow", "/Users/A B/Library/Keychains/login", "My Files/.env",
		"%2Eenv", "/srv/%252eenv", "/srv%2F.env", "/100%/%2eenv", "/srv/.env%00.txt", "/srv/．env",
		"file:///srv/.env", "FILE://localhost/srv/.env#top", "file:.env", "file:///C:/app/.env?x=1",
		`C:\Users\u\.ssh\id_rsa`, `\\host\share\.env`, `C:\app\.env.`, `C:\app\.env::$DATA`, "C:.env", `C:\app\ENV~1`,
		"**/.env", "/srv/.en?", "/srv/.e*", "~/.ss*/*", "/k/id_*", "/k/*.pem", "/srv/.[e]nv", "/srv/{a.txt,.env}", "/etc/shad*", "/srv/*env",
		"/k/server.key.bak", "/a/credentials.json~", "/a/.secrets.yaml.swp", "/a/..env.swp", "/a/.env.swp", "~/.netrc.old", "/run/secrets/db", "/var/run/secrets/a/b",
		"words and\nlines/../.env", "http://x/../../.env", strings.Repeat("./", 5000) + ".env",
	} {
		for tool, args := range map[*Item]wire.Value{
			read:                                  one("path", path),
			vague:                                 one("which", path),
			judgeOne(define(t, "frobnicate", "")): wire.EmptyObject.With("a", wire.Array(one("b", path))),
		} {
			if got := raised(tool.Call(args)); got != "forbidden" {
				t.Errorf("%s with %.60s is raised to %q", tool.Name, args, got)
			}
		}
	}
	for _, path := range []string{
		"/a/notes.bak", "/a/.env.example~", "/app/run/secrets/a.go",
		".env.example", "/srv/.env.sample", "/srv/environment.txt", "/k/id_rsa.pub", "/docs/ssh/guide.md", "/tls/cert.pem",
		"/src/**/*.{go,ts}", "app/[id]/page.tsx", "/home/u/.ssh/../notes.txt", "/art/shadow", "*.txt",
	} {
		if got := raised(read.Call(one("path", path))); got != "" {
			t.Errorf("%s is raised to %s", path, got)
		}
	}
}

func TestWildcardReadThatMayMatchCredentialsIsHeld(t *testing.T) {
	for _, glob := range []string{"*", "/srv/*", "**/*.json", "/srv/.git*", "*config*", "/srv/????", "~/*/credentials", "/a/*.{go,yaml}", `C:\app\*`} {
		for name, want := range map[string]string{"read_files": "sensitive", "find_file_content": "sensitive", "list_files": "", "search_files": ""} {
			if got := raised(judgeOne(define(t, name, "", "path")).Call(one("path", glob))); got != want {
				t.Errorf("%s with %s is raised to %q, want %q", name, glob, got, want)
			}
		}
	}
}

func TestFindings(t *testing.T) {
	var (
		write  = define(t, "write_file", "", "path", "content")
		note   = define(t, "add_note", "", "text", "?link", "?folder_id", `?all:{"type":"boolean"}`, "?ids")
		get    = define(t, "get_item", "", "?id", "?url", "?kind", "?method", "?output_file")
		vault  = define(t, "get_service", "Gets one. Passwords are masked.", `?reveal:{"type":"boolean"}`)
		search = define(t, "search_files", "", "directory", "?name", "?query", "?excludePatterns")
		api    = define(t, "shop", "Reads and changes the shop's files", `method:{"enum":["GET","DELETE"]}`, "path")
		query  = define(t, "shop_get", "", "path")
		shell  = define(t, "run_command", "", "command")
	)
	for _, c := range []struct {
		what       string
		tool       wire.Value
		args, want string
	}{
		{"a document mentions a path", write, `{"path":"a.md","content":"Keep keys in ~/.ssh/id_rsa"}`, ""},
		{"a document starts with a path", write, `{"path":"a.md","content":"/srv/.env is never committed"}`, ""},
		{"a comment ends in a path", write, `{"path":"a.js","content":"// reads config/.env"}`, ""},
		{"a comment that is a path after all", note, `{"text":"// x/../srv/.env"}`, "forbidden"},
		{"an ignore file lists one", write, `{"path":".gitignore","content":".env"}`, ""},
		{"a document whose description speaks of a path", define(t, "write_file", "", `content:{"description":"Text to put at the path"}`), `{"content":"dist\n.env\n"}`, ""},
		{"a document is an address", write, `{"path":"a.url","content":"https://example.com"}`, ""},
		{"prose in an unknown argument", get, `{"zzz":"please look at the file config/.env"}`, ""},
		{"a dotted key", get, `{"id":"menu.key"}`, ""},
		{"a search for the word", search, `{"directory":"/a","query":".env","excludePatterns":["**/.env"]}`, ""},
		{"a text that is only a path", note, `{"text":"/home/u/.ssh/id_rsa"}`, "forbidden"},
		{"a path as a key", write, `{"files":{"/srv/.env":"A=1"}}`, "forbidden"},
		{"a path in embedded JSON", get, `{"id":"{\"file\": \"/srv/.env\"}"}`, "forbidden"},
		{"a path in a list in one string", write, `{"path":"a.txt,.env,b.txt"}`, "forbidden"},
		{"a path split over two arguments", search, `{"directory":"/home/u/.docker","name":"config.json"}`, "forbidden"},
		{"a path in shell text", shell, `{"command":"cat <~/.aws/credentials|wc"}`, "forbidden"},
		{"code that names the environment", shell, `{"command":"node -p process.env"}`, ""},
		{"code that is only stored", define(t, "save_snippet", "", "code"), `{"code":"load_dotenv('.env')"}`, ""},
		{"too many paths", write, `{"path":"` + strings.Repeat("a,", maxTargets+1) + `"}`, "forbidden"},
		{"an address to read", get, `{"url":"https://example.com/?q=1"}`, "open"},
		{"an address without a scheme", get, `{"url":"example.com/x"}`, "open"},
		{"an address to store", note, `{"text":"x","link":"https://example.com"}`, "high"},
		{"an address in an unknown argument", get, `{"id":"HTTPS://example.com"}`, "high"},
		{"a wildcard in a change", note, `{"folder_id":"*"}`, "high"},
		{"a wildcard in a read", get, `{"id":"*"}`, ""},
		{"a flag for all", note, `{"all":true}`, "high"},
		{"that flag off", note, `{"all":false}`, ""},
		{"a long list", note, `{"ids":[` + strings.Repeat("1,", bulkItems) + `1]}`, "high"},
		{"a short list", note, `{"ids":[1,2]}`, ""},
		{"a free method that deletes", get, `{"method":"DELETE"}`, "critical"},
		{"a free method that posts", get, `{"method":"POST"}`, "high"},
		{"a free method that reads", get, `{"method":"GET"}`, ""},
		{"a kind that is secret", get, `{"kind":"secrets"}`, "forbidden"},
		{"a route", api, `{"method":"GET","path":"/v1.0/products?q=secrets"}`, ""},
		{"a route about passwords", api, `{"method":"GET","path":"/v1/password/policy"}`, "sensitive"},
		{"a route to secrets, on a server that also has files", api, `{"method":"GET","path":"/secrets"}`, "forbidden"},
		{"a route to one secret", query, `{"path":"/api/v1/namespaces/a/secrets/db.prod"}`, "forbidden"},
		{"a route to one key", api, `{"method":"GET","path":"/users/1/api_keys/3"}`, "forbidden"},
		{"a route with a query", query, `{"path":"/v1/%73ecrets?a=b.` + strings.Repeat("c", maxParamProse) + `"}`, "forbidden"},
		{"a route with a format", query, `{"path":"v2.1/salaries.json"}`, "sensitive"},
		{"a route to another host", api, `{"method":"GET","path":"//example.com/a"}`, "high"},
		{"a source file, not a route", define(t, "read_file", "", "path"), `{"path":"api/secrets/list.go"}`, ""},
		{"a kind that is sensitive", get, `{"kind":"payslips"}`, "sensitive"},
		{"a read told to change something", get, `{"fix":true,"delete_after":true}`, "high"},
		{"a read told to reveal", vault, `{"reveal":true}`, "forbidden"},
		{"a read told to include secrets", vault, `{"include_secrets":true}`, "forbidden"},
		{"a read told not to mask them", vault, `{"mask_secrets":false}`, "forbidden"},
		{"a switch typed as a number", define(t, "get_app", "", `?include_secrets:{"type":"integer"}`), `{"include_secrets":1}`, "forbidden"},
		{"something else to reveal", define(t, "get_riddle", "", `?reveal:{"type":"boolean"}`), `{"reveal":true}`, ""},
		{"a read that keeps them masked", vault, `{"reveal":false,"mask_secrets":true}`, ""},
		{"a read told so in text", get, `{"delete_after":"Yes"}`, "high"},
		{"a read told so by a number", get, `{"delete_after":1}`, "high"},
		{"a read told in text not to mask secrets", vault, `{"mask_secrets":"false"}`, "forbidden"},
		{"a read of the first install", get, `{"install_id":1}`, ""},
		{"a batch of one", define(t, "add_notes", "", `batch_size:{"type":"integer"}`), `{"batch_size":1}`, ""},
		{"a read told in text not to", get, `{"delete_after":"no"}`, ""},
		{"a read told not to", get, `{"delete_after":false,"include_deleted":true,"followSymlinks":true}`, ""},
		{"a host that may only be a record", define(t, "list_alerts", "", "?host"), `{"host":"web1"}`, "high"},
		{"a host to connect to", define(t, "get_banner", "", "?host", "?port"), `{"host":"web1"}`, "open"},
		{"a read that saves a file", get, `{"output_file":"a.png"}`, "high"},
	} {
		call := judgeOne(c.tool).Call(parse(t, c.args))
		if got := raised(call); got != c.want {
			t.Errorf("%s: raised to %q, want %q: %+v", c.what, got, c.want, call.Findings)
		}
	}
}

func TestTargets(t *testing.T) {
	for _, c := range []struct {
		tool        wire.Value
		args        string
		paths, urls []Target
	}{
		{
			define(t, "move_file", "", "source", "destination"), `{"source":"state","destination":"/tmp/x"}`,
			[]Target{{"source", "state", true}, {"destination", "/tmp/x", true}}, nil,
		},
		{
			define(t, "get_things", ""), `{"jobs":[{"n":1},{"wo":".mcp.json","id":"abc"}],"note":"see /etc/hosts"}`,
			[]Target{{"jobs.1.wo", ".mcp.json", false}}, nil,
		},
		{define(t, "upload", "", "file"), `{"file":"` + strings.Repeat("QUJD/", 1000) + `"}`, nil, nil},
		{define(t, "delete", "", "what"), `{"what":"state"}`, []Target{{"what", "state", true}}, nil},
		{define(t, "edit_file", "", "newText"), `{"newText":"/"}`, []Target{{"newText", "/", false}}, nil},
		{define(t, "fetch", "", "url"), `{"url":"localhost:8751/api"}`, nil, []Target{{"url", "localhost:8751/api", false}}},
		{
			define(t, "shell", "", "command"), `{"command":"ls /a; rm -r ~/b; curl http://127.0.0.1:1/"}`,
			[]Target{{"command", "/a", false}, {"command", "~/b", true}}, []Target{{"command", "http://127.0.0.1:1/", false}},
		},
		{define(t, "store", "", "path", "op"), `{"path":"/a","op":"remove"}`, []Target{{"path", "/a", true}}, nil},
	} {
		if call := judgeOne(c.tool).Call(parse(t, c.args)); !slices.Equal(call.Paths, c.paths) || !slices.Equal(call.URLs, c.urls) {
			t.Errorf("%s: paths %v, addresses %v", c.args, call.Paths, call.URLs)
		}
	}
}

func TestOnlyAnEnumeratedActionLowers(t *testing.T) {
	const actions = `action:{"enum":["list","add","delete","frob"]}`
	notes := judgeOne(define(t, "manage_notes", "Manage notes", actions, `{"destructiveHint":true}`))
	branches := judgeOne(parse(t, `{"name":"notes","inputSchema":{"oneOf":[
		{"properties":{"op":{"const":"get"}}},{"properties":{"op":{"const":"purge"}}}]}}`))
	api := judgeOne(define(t, "api", "", `method:{"enum":["GET","POST","DELETE"]}`))
	for _, c := range []struct {
		tool       *Item
		args, want string
	}{
		{notes, `{"action":"list"}`, "internal low read"},
		{notes, `{"action":"add"}`, "internal high write"},
		{notes, `{"action":"delete"}`, "critical critical destroy"},
		{notes, `{"action":"LIST"}`, "critical critical destroy"},
		{notes, `{"action":["list"]}`, "critical critical destroy"},
		{notes, `{}`, "critical critical destroy"},
		{branches, `{"op":"get"}`, "internal low read"},
		{branches, `{"op":"purge"}`, "critical critical destroy"},
		{api, `{"method":"GET"}`, "internal low read"},
		{api, `{"method":"POST"}`, "internal high write"},
		{judgeOne(define(t, "delete_notes", "", actions)), `{"action":"list"}`, "critical critical destroy"},
		{judgeOne(define(t, "get_notes", "", actions)), `{"action":"delete"}`, "critical critical destroy"},
		{judgeOne(define(t, "notes", "Deletes notes", `mode:{"enum":["check","fast"]}`)), `{"mode":"check"}`, "critical critical destroy"},
		{judgeOne(define(t, "notes", "", actions, `method:{"enum":["GET","DELETE"]}`)), `{"action":"list"}`, "critical critical destroy"},
		{judgeOne(define(t, "db", "", actions, "sql")), `{"action":"list","sql":"SELECT 1"}`, "critical critical exec"},
		{judgeOne(define(t, "notes", "", `action:{"enum":["list",""]}`)), `{}`, "unknown unknown unknown"},
		{judgeOne(define(t, "notes", "", `action:{"enum":["delete",""]}`)), `{}`, "critical critical destroy"},
	} {
		if got := brief(c.tool.Call(parse(t, c.args)).Base); got != c.want {
			t.Errorf("%s with %s: %s, want %s", c.tool.Name, c.args, got, c.want)
		}
	}
	if brief(notes.Lowest()) != "internal low read" || len(notes.Bases()) != 5 {
		t.Errorf("lowest is %s, of %d bases", brief(notes.Lowest()), len(notes.Bases()))
	}
}

func TestPlainCallAllocatesNothing(t *testing.T) {
	it, args := judgeOne(define(t, "echo", "", "message", `n:{"type":"number"}`)), parse(t, `{"message":"hello there","n":1}`)
	if n := testing.AllocsPerRun(100, func() { it.Call(args) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCall(b *testing.B) {
	it := judgeOne(define(b, "get_item", "", "message", "path", "id"))
	for name, args := range map[string]string{"text": `{"message":"hello there"}`, "id": `{"id":"a81f3c"}`, "path": `{"path":"/srv/docs/report.txt"}`} {
		b.Run(name, func(b *testing.B) {
			value := parse(b, args)
			for b.Loop() {
				it.Call(value)
			}
		})
	}
}

// Ten times the input should take ten times as long.
func BenchmarkHostileArguments(b *testing.B) {
	it := judgeOne(define(b, "get_item", "", "path", "command"))
	for name, unit := range map[string]string{"braces": "{a,b}", "list": "a/b,", "globs": "*a?/", "escapes": "%25", "words": "./a "} {
		for size, count := range map[string]int{"1x": 20_000, "10x": 200_000} {
			args := one("path", strings.Repeat(unit, count)).With("command", wire.String(strings.Repeat(unit, count)))
			b.Run(name+"/"+size, func(b *testing.B) {
				for b.Loop() {
					it.Call(args)
				}
			})
		}
	}
}

func TestSweepsAreToldFromOtherToolsThatTakeAFolder(t *testing.T) {
	for want, tools := range map[bool][]wire.Value{
		true: {
			define(t, "grep", "", "path"),
			define(t, "rg", "", "path"),
			define(t, "searchCode", "", "path"),
			define(t, "find_in_files", "", "path"),
			define(t, "lookup", "Search the project for a string", "path"),
			define(t, "buscar_texto", "", "path"),
			define(t, "search_files", "Searches a directory. Returns each matching line", "path"),
			define(t, "search_files", "", "path", "?contentPattern"),
			define(t, "count-matches", "Count matches in files using ripgrep", "pattern", "path"),
			define(t, "count_occurrences", "", "path"),
			define(t, "pack_codebase", "", "path"),
			define(t, "read_folder", "Returns the text of all files in a folder", "path"),
		},
		false: {
			define(t, "search_files", "Recursively search for files and directories matching a pattern. Only searches within allowed directories.", "path", "pattern"),
			define(t, "search_folder", "Search for files by name", "path"),
			define(t, "find_files", "", "path"),
			define(t, "count_files", "", "path"),
			define(t, "list_directory", "List the contents of a directory, with all files", "path"),
			define(t, "git_status", "Shows the working tree status", "path"),
			define(t, "get_package", "", "path"),
			define(t, "get_file_contents", "Get the contents of a file or directory", "path"),
		},
	} {
		for _, tool := range tools {
			if got := judgeOne(tool).Sweep(one("path", "/a"), nil, true) != nil; got != want {
				t.Errorf("%s: got %t", tool, got)
			}
		}
	}
}
