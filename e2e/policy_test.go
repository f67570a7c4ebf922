package e2e

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/e2e/harness"
	"github.com/callgate/callgate/internal/wire"
)

func policyMock(t *testing.T, tools ...string) (*harness.Env, *harness.Mock) {
	e, m := harness.New(t), harness.NewMock(t, harness.Stdio)
	for _, tool := range tools {
		m.Tool(tool, nil)
	}
	return e, m
}

// policyPrints checks for each text, however it is aligned.
func policyPrints(t *testing.T, output string, texts ...string) {
	t.Helper()
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, text := range texts {
		if !strings.Contains(squeeze(output), squeeze(text)) {
			t.Errorf("%q is not in:\n%s", text, output)
		}
	}
}

func TestPolicyFaultStopsStartUp(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "wipe")
	for text, want := range map[string]string{
		"version: 1\ndenny: [wipe]":                                   `bad.yaml:2: unknown key "denny"`,
		"rules: [{tools: [wipe], class: forbidden}]\n\nrules: []":     `bad.yaml:3: key "rules" is repeated`,
		"\ufeffrules:\r\n  - tools: [wipe]\r\n\tclass: forbidden\r\n": "bad.yaml:3: this line is indented with a tab",
	} {
		e.Config = e.Write("bad.yaml", text)
		for _, command := range [][]string{append([]string{"wrap"}, m.Args()...), {"serve"}, {"check"}} {
			if result := e.Run(command...); result.Code == 0 || !strings.Contains(result.Stderr, want) {
				t.Errorf("%s with %q: status %d, %s", command[0], text, result.Code, result.Stderr)
			}
		}
	}
	if len(m.Launches()) > 0 {
		t.Error("the server was started")
	}
}

func TestPolicyEmptyAllowListAllowsNothing(t *testing.T) {
	t.Parallel()
	for allowed, calls := range map[string]int{"[]": 0, "[get_note]": 1} {
		e, m := policyMock(t, "get_note")
		c := e.Through(harness.Stdio, m, `rules: [{tools: ["*"], except: `+allowed+`, class: forbidden}]`).Open(harness.Legacy)
		if c.Call("get_note", `{}`); len(c.Tools()) != calls || len(m.Calls("get_note")) != calls {
			t.Errorf("with %s: listed %v, and %d calls ran", allowed, c.Tools(), len(m.Calls("get_note")))
		}
	}
}

func TestPolicyReloadsLive(t *testing.T) {
	t.Parallel()
	for _, front := range []harness.Transport{harness.Stdio, harness.HTTP} {
		t.Run(string(front), func(t *testing.T) {
			t.Parallel()
			e, m := policyMock(t, "get_note", "list_notes")
			upstreams := "upstreams: {" + m.Upstream() + "}\n"
			var c *harness.Client
			var process *harness.Process
			if front == harness.Stdio {
				e.Policy(upstreams)
				c = e.Wrap("--name", m.Name)
				process = c.Process
			} else {
				server, token := e.ServeMock(m, "")
				c, process = server.Dial(front, m.Name, token), server.Process
			}
			c.Open(harness.Legacy).Listen()
			c.Tools()
			c.Call("get_note", `{}`).OK()

			e.Policy(upstreams + "rules: [{tools: [get_note], class: forbidden}]")
			c.Await("notifications/tools/list_changed")
			stricter := func() {
				t.Helper()
				if !c.Call("get_note", `{}`).NotFound() || len(m.Calls("get_note")) != 1 || !slices.Equal(c.Tools(), []string{"list_notes"}) {
					t.Fatal("the stricter policy is not in force")
				}
				c.Call("list_notes", `{}`).OK()
			}
			stricter()

			e.Policy(upstreams + "rulez: []")
			harness.Eventually(t, "the fault is logged", func() bool {
				return strings.Contains(process.Stderr(), "NOT reloaded") && strings.Contains(process.Stderr(), "rulez")
			})
			stricter()

			e.Policy(upstreams)
			harness.Eventually(t, "the mended policy applies", func() bool { return !c.Call("get_note", `{}`).Failed() })
		})
	}
}

// policyExplainsLast explains the newest decision in the journal on a user's call.
func policyExplainsLast(t *testing.T, e *harness.Env, user string) string {
	var id wire.Value
	harness.Eventually(t, "the call is in the journal", func() bool {
		for _, entry := range e.Journal() {
			if entry.Get("kind").Is("call") && entry.Get("user").Is(user) {
				id = entry.Get("id")
			}
		}
		return id != nil
	})
	return e.MustRun("explain", string(id))
}

// One caller meets all six conditions. Each of the others differs from it in one.
func TestPolicyEachOfTheSixBarriersRefusesAlone(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "read_salary")
	e.Policy("upstreams: {" + m.Upstream() + `}
roles: {reviewer: {users: [all, no-grant, tool-list, distrusted, forbidden, other-task, refused]}}
rules:
  - {tools: [read_salary], class: sensitive, roles: [reviewer]}
  - {tools: [read_salary], when: caller.user == "forbidden", class: forbidden}`)
	server := e.Serve()
	start := func(user string, flags ...string) *harness.Pending {
		e.Grant(user, m.Name, "read")
		allow := m.Name + "/read_salary"
		if user == "other-task" {
			allow = m.Name + "/list_teams"
		}
		token := e.Token(user, "read", flags...)
		if flags == nil {
			token = strings.TrimSpace(e.MustRun("task", "open", "Pay review", "--user", user, "--allow", allow, "--scope", "read"))
		}
		return server.Dial(harness.HTTP, "", token).Open(harness.Legacy).StartCall("read_salary", `{}`)
	}
	for _, c := range []struct {
		user, barrier string
		flags         []string
	}{
		{"no-role", "permissions", nil},
		{"tool-list", "token", []string{"--tool", "list_teams"}},
		{"distrusted", "trust", []string{"--trust", "confidential"}},
		{"forbidden", "class", nil},
		{"other-task", "purpose", nil},
	} {
		if reply := start(c.user, c.flags...).Wait(); !reply.NotFound() {
			t.Errorf("%s got %s", c.user, reply)
		}
		explained := policyExplainsLast(t, e, c.user)
		policyPrints(t, explained, "; "+c.barrier+": ", c.barrier+" REFUSES", "barrier "+c.barrier)
		if strings.Count(explained, "REFUSES") != 1 {
			t.Errorf("%s is refused by more than its barrier:\n%s", c.user, explained)
		}
	}
	policyPrints(t, e.MustRun("explain", m.Name+"/read_salary", "{}", "--user", "no-grant"), "permissions REFUSES: the user has no read grant")

	refused := start("refused")
	e.Deny(e.AwaitCard().ID)
	if reply := refused.Wait(); !reply.Failed() || len(m.Calls("read_salary")) > 0 {
		t.Fatalf("a refused call reached the upstream; the last got %s", reply)
	}
	policyPrints(t, policyExplainsLast(t, e, "refused"), "confirmation HOLDS", "barrier confirmation", "outcome refused")

	held := start("all")
	e.Approve(e.AwaitCard().ID)
	if held.Wait().OK(); len(m.Calls("read_salary")) != 1 {
		t.Errorf("the upstream saw %d calls", len(m.Calls("read_salary")))
	}
}

func TestPolicyReplayFindsWhatWouldChange(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "get_note", "list_notes")
	c := e.Through(harness.Stdio, m, "").Open(harness.Legacy)
	for _, call := range [][2]string{{"get_note", `{"id":1}`}, {"get_note", `{"id":8123456789012345677}`}, {"list_notes", `{}`}} {
		c.Call(call[0], call[1]).OK()
	}
	harness.Eventually(t, "the calls are in the journal", func() bool { return strings.Contains(e.MustRun("replay", "--exit-code"), "0 of 3 calls") })
	candidate := e.Write("next.yaml", "rules: [{tools: [get_note], when: args.id == 8123456789012345677, risk: high}]")
	result := e.Run("replay", candidate, "--exit-code")
	policyPrints(t, result.Stdout, "1 mock/get_note allow confirm", "next.yaml:1", "1 of 3 calls")
	if result.Code == 0 || len(m.Launches()) != 1 {
		t.Errorf("status %d after %d launches; the pins should have served", result.Code, len(m.Launches()))
	}
}

func TestPolicyCheckNeedsNoSecrets(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "get_note")
	e.Policy("upstreams: {" + m.Upstream() + `, crm: {command: [crm-server], env: {KEY: "${CRM_KEY}"}}}
rules: [{upstream: mock, tools: [get_notes], risk: high}]
tests: [{call: mock/get_note, expect: allow}, {call: crm/user.delete, expect: confirm}]`)
	policyPrints(t, e.MustRun("check"), "mock, from the server: 1 allowed", "crm: no definitions", "this rule matches nothing", "CRM_KEY is not set", "tests passed: 2 of 2")
	if e.Run("check", "--strict").Code == 0 {
		t.Error("--strict passed with warnings")
	}
	e.Wrap("--name", "mock").Open(harness.Legacy).Call("get_note", `{}`).OK()
	if result := e.Run("wrap", "--name", "crm"); result.Code == 0 || !strings.Contains(result.Stderr, "CRM_KEY is not set") {
		t.Errorf("status %d, %s", result.Code, result.Stderr)
	}
}

func TestPolicyShippedFilesOnRealServers(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	for name, server := range map[string][]string{
		"filesystem": harness.NodeBin(t, "mcp-server-filesystem", e.Dir),
		"memory":     harness.NodeBin(t, "mcp-server-memory"),
	} {
		e.Config = harness.Root() + "/configs/" + name + ".yaml"
		policyPrints(t, e.MustRun(append([]string{"check", "--strict", "--name", name, "--"}, server...)...), "from the server", "warnings: 0")
	}
}

func TestPolicyGuardsItselfBehindTheFilesystemServer(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const policy = "include: [filesystem]\nrules: [{tools: [move_file], risk: low}]\n"
	e.Config = e.Write("conf/policy.yaml", policy)
	e.Write("notes/a.txt", "one\ntwo\n")
	if err := os.Symlink("conf", e.Path("link")); err != nil {
		t.Fatal(err)
	}
	c := e.Wrap(append([]string{"--"}, harness.NodeBin(t, "mcp-server-filesystem", e.Dir)...)...).Open(harness.Legacy)
	move := func(from, to string) harness.Reply {
		return c.Call("move_file", harness.JSON(harness.Object{"source": e.Path(from), "destination": e.Path(to)}))
	}
	for _, reply := range []harness.Reply{
		c.Call("read_text_file", `{"path":"link/policy.yaml"}`), c.Call("write_file", `{"path":"conf/policy.yaml","content":""}`),
		move("conf", "gone"), move("notes/a.txt", ".mcp.json"),
	} {
		if !strings.HasPrefix(reply.Text(), "404 Not Found") {
			t.Errorf("got %s", reply)
		}
	}
	if _, err := os.Stat(e.Path(".mcp.json")); e.Read("conf/policy.yaml") != policy || !errors.Is(err, os.ErrNotExist) {
		t.Error("a refused call changed a file")
	}
	move("notes", "kept").OK()

	c.StartCall("write_file", harness.JSON(harness.Object{"path": e.Path("kept/a.txt"), "content": "one\n2\n"}))
	policyPrints(t, e.MustRun("approvals", "show", e.AwaitCard().ID), "Write the file", "-two", "+2")
}

func TestPolicySlackCardNamesTheChannel(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "slack_post_message")
	m.Tool("slack_list_channels", func(r *harness.Request) {
		r.Text(`{"ok":true,"channels":[{"id":"C1","name":"lunch"},{"id":"C2","name":"board"}]}`)
	})
	e.Through(harness.Stdio, m, "include: [slack]").Open(harness.Legacy).StartCall("slack_post_message", `{"channel_id":"C2","text":"hi"}`)
	if what := string(e.AwaitCard().Get("what")); !regexp.MustCompile(`channel\W+board`).MatchString(what) || strings.Contains(what, "lunch") {
		t.Errorf("the card says %s", what)
	}
}

func TestPolicyCredentialsAreNotReachedByAnotherName(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "read_file", `{"name":"grep","inputSchema":{"type":"object","properties":{"pattern":{},"path":{}}}}`)
	e.Write("project/.env", "KEY=1")
	e.Write("project/src/a.go", "")
	if err := os.Link(e.Path("project/.env"), e.Path("project/notes.txt")); err != nil {
		t.Fatal(err)
	}
	c := e.Through(harness.Stdio, m, "").Open(harness.Legacy)
	at := func(path string) string { return harness.JSON(harness.Object{"path": e.Path(path)}) }

	linked, search := c.Call("read_file", at("project/notes.txt")), c.StartCall("grep", at("project"))
	card := e.AwaitCard()
	policyPrints(t, e.MustRun("approvals", "show", card.ID), ".env")
	e.Deny(card.ID)
	if !strings.HasPrefix(linked.Text(), "404 Not Found") || !search.Wait().Failed() || len(m.Received("tools/call")) > 0 {
		t.Fatalf("the link got %s, and the upstream %d calls", linked, len(m.Received("tools/call")))
	}
	c.Call("read_file", at("project/src/a.go")).OK()
	c.Call("grep", at("project/src")).OK()
}

func TestPolicySecretsAreNotReachedThroughArguments(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, "read_file", `{"name":"api_get","inputSchema":{"type":"object","properties":{"path":{},"method":{}}}}`,
		`{"name":"get_service","description":"Gets a service. Passwords are masked.","inputSchema":{"type":"object","properties":{"reveal":{"type":"boolean"}}}}`)
	c := e.Through(harness.Stdio, m, "rules: [{tools: [get_service], class: internal, risk: low}]").Open(harness.Legacy)
	for _, call := range [][2]string{
		{"get_service", `{"reveal":true}`},
		{"get_service", `{"reveal":"True"}`},
		{"get_service", `{"reveal":1}`},
		{"read_file", `{"path":"/run/secrets/db"}`},
		{"read_file", `{"path":"/srv/server.key.bak"}`},
		{"api_get", `{"path":"/v1/secrets/db"}`},
	} {
		if got := c.Call(call[0], call[1]); !strings.HasPrefix(got.Text(), "404 Not Found") || len(m.Received("tools/call")) > 0 {
			t.Fatalf("%s got %s, and the upstream %d calls", call, got, len(m.Received("tools/call")))
		}
	}
	c.Call("get_service", `{"reveal":false}`).OK()
	c.Call("read_file", `{"path":"/srv/server.log.bak"}`).OK()
	c.Call("api_get", `{"path":"/v1/projects/db"}`).OK()
}

func TestPolicySearchOfAFolderWithCredentialsIsHeld(t *testing.T) {
	t.Parallel()
	e, m := policyMock(t, `{"name":"count_matches","inputSchema":{"type":"object","properties":{"pattern":{},"path":{}}}}`)
	e.Write("app/deep/.env", "KEY=1")
	e.Write("clean/a.go", "")
	c := e.Through(harness.Stdio, m, "").Open(harness.Legacy)
	at := func(path string) string { return harness.JSON(harness.Object{"path": e.Path(path)}) }
	c.Call("count_matches", at("clean")).OK()

	search := c.StartCall("count_matches", at("app"))
	e.Deny(e.AwaitCard().ID)
	if !search.Wait().Failed() || len(m.Received("tools/call")) != 1 {
		t.Errorf("the upstream got %d calls, where only the clean one may run", len(m.Received("tools/call")))
	}
}
