package rules

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate/classify"
)

const grep = `{"name":"grep","description":"Search files for a pattern","inputSchema":{"properties":{"pattern":{},"path":{},"include":{},"exclude_paths":{}}}}`

func TestSearchOfAFolderThatHoldsCredentialsIsHeld(t *testing.T) {
	home, host := machine(t)
	at := func(name string) string { return filepath.Join(home, name) }
	for _, name := range []string{
		"clean/a.go", "clean/.env.example", "clean/.env/lib/site.py", "clean/.vscode/settings.json", "clean/node_modules/tls/test.pem",
		"app/src/a.go", "app/api/deep/.env", "client/.mcp.json", "linked/a.go", "mounted/a.go", "state/owners/me/notes/a.md",
	} {
		writeFile(t, at(name), "x")
	}
	for link, target := range map[string]string{"clean/loop": ".", "linked/notes.txt": "../app/api/deep/.env", "mounted/api": "../app/api", "to-app": "app"} {
		if err := os.Symlink(filepath.FromSlash(target), at(link)); err != nil {
			t.Fatal(err)
		}
	}
	on := func(f *Facts) { f.Host = host }
	const held = "confirm confirmation"
	for want, folders := range map[string][]string{
		"allow": {"@/clean", "@/app/src", "@/app/src/a.go", "@/missing", "docs", "@/state/owners/me", "@/app/**/*.go", "@/app/**/*.{go,ts}", "@/app/src/[id]"},
		held:    {"@/app", "@/app/src/..", "file://@/app", "~/app", "@/to-app", "../app", "@/ap?/api", "@/ap[p]", "@/{app,clean}", "@/app/*.d", "@/clean/*/../../app", "@/client", "@/linked", "@/mounted", "@/dotfiles", "@", "/"},
	} {
		for _, folder := range folders {
			row{folder, "", grep, arguments(home, "pattern", ".", "path", folder), want, on}.decide(t, "")
		}
	}
	app := arguments(home, "pattern", "KEY", "path", "@/app")
	const index = `{"name":"search_text","description":"Search the files","inputSchema":{"properties":{"query":{}}}}`
	from := func(dir string, folders ...string) func(*Facts) {
		return func(f *Facts) {
			f.Host = NewHost(mustParse(t, ""), &Upstream{Command: append([]string{"server"}, folders...), Dir: at(dir)}, at("state"))
		}
	}
	decideAll(t, "", []row{
		{"no folder, in a clean one", "", grep, `{"pattern":"KEY"}`, "allow", from("clean")},
		{"no folder", "", grep, `{"pattern":"KEY"}`, held, from("app")},
		{"an empty folder", "", grep, `{"pattern":"KEY","path":""}`, held, from("app")},
		{"other arguments name a clean folder", "", grep, `{"pattern":"src","include":"src","exclude_paths":"src","dir":"src"}`, held, from("app")},
		{"a clean folder below", "", grep, `{"pattern":"KEY","path":"src"}`, "allow", from("app")},
		{"the server's own folder", "", index, `{"query":"KEY"}`, held, from("clean", at("app"))},
		{"a server that was given no folder", "", index, `{"query":"KEY"}`, "allow", from("app")},
		{"a listing of names", "", "list_directory", app, "allow", on},
		{"a remote server", "", grep, app, "allow", func(f *Facts) { f.Host = &Host{} }},
		{"a lower class", "{tools: [grep], class: internal, risk: low}", grep, app, held, on},
		{"a waiver for all", `{tools: ["*"], waive: true}`, grep, app, held, on},
		{"a waiver by name", "{tools: [grep], waive: true}", grep, app, "allow", on},
		{"a waiver that another rule refuses", "{tools: [grep], waive: true}, {waive: false}", grep, app, held, on},
	})
	if d := (row{"the reason", "", grep, app, held, on}).decide(t, ""); d.Class != classify.ClassSensitive || !strings.Contains(d.Reason, `".env"`) {
		t.Errorf("got %s: %s", d.Class, d.Reason)
	}
}

func TestSearchThatGivesUpSaysSo(t *testing.T) {
	home, host := machine(t)
	for name, spend := range map[string]func(*search){
		"nothing": func(*search) {},
		"entries": func(s *search) { s.entries = maxScanned },
		"time":    func(s *search) { s.deadline = time.Now().Add(-time.Second) },
	} {
		s := newSearch(host, mustParse(t, "").Classifier())
		spend(s)
		if file, _ := s.secretIn([]string{filepath.Join(home, "elsewhere")}); file != "" || s.gaveUp != (name != "nothing") {
			t.Errorf("with %s spent: found %q, gave up: %t", name, file, s.gaveUp)
		}
	}
}

func TestSearchReadsAFolderOnceHoweverManyLinksLeadToIt(t *testing.T) {
	home, host := machine(t)
	writeFile(t, filepath.Join(home, "site/v1/a"), "x")
	if err := os.Symlink("v1", filepath.Join(home, "site/current")); err != nil {
		t.Fatal(err)
	}
	s := newSearch(host, mustParse(t, "").Classifier())
	if s.secretIn([]string{filepath.Join(home, "site")}); s.entries != 3 {
		t.Errorf("read %d entries of 3", s.entries)
	}
}

func TestSearchOfAFolderThatCannotBeListedIsHeld(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows opens longer paths")
	}
	home, host := machine(t)
	writeFile(t, filepath.Join(home, "deep/a"), "x")
	args, on := arguments(home, "path", "@/deep"), func(f *Facts) { f.Host = host }
	row{"a shallow folder", "", grep, args, "allow", on}.decide(t, "")
	root, err := os.OpenRoot(filepath.Join(home, "deep"))
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	below := strings.Repeat(strings.Repeat("d", 250)+"/", 20)
	if err := cmp.Or(root.MkdirAll(below, 0o700), root.WriteFile(below+".env", nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	row{"one whose paths are too long to open", "", grep, args, "confirm confirmation", on}.decide(t, "")
}

func TestPostponedSearchRefusesTheCall(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("hard links are not recognised on Windows")
	}
	home, host := machine(t)
	if err := os.Link(filepath.Join(home, "elsewhere/a"), filepath.Join(home, "project/twin.md")); err != nil {
		t.Fatal(err)
	}
	host.Open = func(name string, _ int, _ os.FileMode) (*os.File, error) {
		t.Errorf("%s was searched", name)
		return nil, os.ErrNotExist
	}
	for _, c := range []struct{ name, tool, path, want string }{
		{"a file with one name", "read_file", "@/project/docs/a.md", "allow"},
		{"a hard link", "read_file", "@/project/twin.md", "deny protected"},
		{"a folder's contents", grep, "@/project/docs", "deny protected"},
		{"a folder to delete", "delete_file", "@/project/docs", "deny protected"},
	} {
		postponed := false
		row{c.name, "", c.tool, arguments(home, "path", c.path), c.want, func(f *Facts) { f.Host, f.Postponed = host, &postponed }}.decide(t, "")
		if postponed != (c.want != "allow") {
			t.Errorf("%s: postponed is %t", c.name, postponed)
		}
	}
}

func TestAListOfHardLinksSharesOneSearch(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("hard links are not recognised on Windows")
	}
	home, host := machine(t)
	at := func(name string) string { return filepath.Join(home, name) }
	writeFile(t, at("project/api/.env"), "x")
	files := []string{"elsewhere/a", "elsewhere/a", "project/api/.env", "elsewhere/a"}
	for i, file := range files {
		if err := os.Link(at(file), at(fmt.Sprint("project/docs/", i))); err != nil {
			t.Fatal(err)
		}
	}
	list, read := host.ForList(mustParse(t, "")), 0
	for i, want := range []string{"allow", "allow", "deny class", "allow"} {
		row{files[i], "", "read_file", arguments(home, "path", fmt.Sprint("@/project/docs/", i)), want, func(f *Facts) { f.Host = list }}.decide(t, "")
		if read = cmp.Or(read, list.names.entries); read == 0 || list.names.entries != read {
			t.Errorf("link %d: %d entries read, after %d for the first", i, list.names.entries, read)
		}
	}
	if host.names != nil {
		t.Error("the search outlives the list")
	}
}

func TestHardLinksAreTheFilesThatTheyName(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("hard links are not recognised on Windows")
	}
	home, host := machine(t)
	on := func(f *Facts) { f.Host = host }
	for _, c := range []struct{ file, link, want string }{
		{"project/b.md", "project/docs/b.md", "allow"},
		{"store/index.js", "project/node_modules/a/index.js", "allow"},
		{"project/api/deep/.env", "project/docs/env.txt", "deny class"},
		{"other/.env", "other/docs/env.txt", "deny class"},
		{".ssh/id_rsa", "project/node_modules/a/key.js", "deny class"},
		{".config/gh/hosts.yml", "project/hosts.txt", "deny class"},
		{"state/db", "project/db.txt", "deny protected"},
		{"dotfiles/policy.yaml", "project/rules.txt", "deny protected"},
		{"project/app/deep/.cursor/mcp.json", "project/servers.txt", "deny protected"},
	} {
		file, link := filepath.Join(home, c.file), filepath.Join(home, c.link)
		writeFile(t, file, "x")
		writeFile(t, link, "x")
		args := arguments(home, "path", "@/"+c.link)
		row{c.link + " as a copy", "", "read_file", args, "allow", on}.decide(t, "")
		if err := cmp.Or(os.Remove(link), os.Link(file, link)); err != nil {
			t.Fatal(err)
		}
		row{c.link, "", "read_file", args, c.want, on}.decide(t, "")
		row{c.link, "{tools: [write_file], risk: low}", "write_file", args, c.want, on}.decide(t, "")
	}
	row{"a search of its folder", "", grep, arguments(home, "path", "@/other/docs"), "confirm confirmation", on}.decide(t, "")
	row{"a search of harmless ones", "", grep, arguments(home, "path", "@/store"), "allow", on}.decide(t, "")
}
