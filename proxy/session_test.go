package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/callgate/callgate/e2e/harness"
	"github.com/callgate/callgate/internal/audit"
	"github.com/callgate/callgate/internal/auth"
	"github.com/callgate/callgate/internal/exposure"
	"github.com/callgate/callgate/internal/pin"
	"github.com/callgate/callgate/internal/store/storetest"
	"github.com/callgate/callgate/internal/transport"
	"github.com/callgate/callgate/internal/upstream"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(harness.Patience):
		t.Fatal("never happened: ", what)
	}
	return v
}

// A stdioAgent talks to a firewall in this process, so a test can reach its host.
type stdioAgent struct {
	t       *testing.T
	session *Session
	in      io.Writer
	replies chan wire.Value
}

func wrapMock(t *testing.T, e *harness.Env, m *harness.Mock) *stdioAgent {
	t.Setenv("HOME", e.Home)
	policy, err := rules.Parse("policy.yaml", []byte("version: 1"))
	must(t, err)
	db, log, current := storetest.SQLite(t), zap.NewNop(), func() *rules.Policy { return policy }
	pins, err := pin.New(db, "", log)
	must(t, err)
	journal := audit.Open(db, 0, log)
	f := New(Options{
		Policy: current, Pins: func() *pin.Pins { return pins }, DB: db, Journal: journal, Log: log, Stderr: io.Discard, StateDir: e.State,
		Exposure: exposure.New(db, time.Hour), Resolver: upstream.NewResolver(db, e.State), Ports: func() []int { return nil }, Listed: func() {},
	})
	stdin, in, err := os.Pipe()
	must(t, err)
	out, stdout, err := os.Pipe()
	must(t, err)

	a, opened := &stdioAgent{t: t, in: in, replies: make(chan wire.Value, 8)}, make(chan *Session, 1)
	var running sync.WaitGroup
	running.Go(func() {
		defer stdout.Close()
		_ = transport.ServeStdio(context.Background(), stdin, stdout, func(o transport.Opening) (transport.Session, error) {
			s, err := f.Open(o, m.Name, &rules.Upstream{Command: m.Command}, auth.New(db, current).Local())
			opened <- s
			return s, err
		})
	})
	running.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			a.replies <- wire.Value(lines.Text())
		}
	})
	t.Cleanup(func() {
		in.Close()
		f.Close()
		running.Wait()
		stdin.Close()
		out.Close()
		journal.Close()
	})
	a.request("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	a.request("tools/list", "{}") // or the first call would leave the reader to fetch it
	a.session = receive(t, "a session", opened)
	return a
}

// send uses the method as the id.
func (a *stdioAgent) send(method, params string) {
	_, err := fmt.Fprintf(a.in, `{"jsonrpc":"2.0","id":%q,"method":%[1]q,"params":%s}`+"\n", method, params)
	must(a.t, err)
}

func (a *stdioAgent) reply(method string) wire.Value {
	a.t.Helper()
	reply := receive(a.t, "a reply to "+method, a.replies)
	if !reply.Get("id").Is(method) {
		a.t.Fatalf("got %s before the reply to %s", reply, method)
	}
	return reply
}

func (a *stdioAgent) request(method, params string) wire.Value {
	a.t.Helper()
	a.send(method, params)
	return a.reply(method)
}

// stallDisk keeps every search of folders waiting until resume is called.
func (a *stdioAgent) stallDisk() (stalled <-chan struct{}, resume func()) {
	j, err := a.session.judge()
	must(a.t, err)
	entered, resumed := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	j.host().Open = func(name string, flag int, perm os.FileMode) (*os.File, error) {
		enter()
		<-resumed
		return os.OpenFile(name, flag, perm)
	}
	resume = sync.OnceFunc(func() { close(resumed) })
	a.t.Cleanup(resume)
	return entered, resume
}

func TestSearchOfASlowDiskDoesNotStallTheSession(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("hard links are not recognised on Windows")
	}
	// "twin" is a hard link to an ordinary file, and "leak" to credentials.
	for _, c := range []struct {
		name, method, params string
		forwarded            bool
	}{
		{"a search of a folder", methodCall, `{"name":"count_matches","arguments":{"path":"@/clean"}}`, true},
		{"a call with a harmless link", methodCall, `{"name":"read_file","arguments":{"path":"@/twin"}}`, true},
		{"a call with a link to credentials", methodCall, `{"name":"read_file","arguments":{"path":"@/leak"}}`, false},
		{"a read of a harmless link", methodRead, `{"uri":"file://@/twin"}`, true},
		{"a read of a link to credentials", methodRead, `{"uri":"file://@/leak"}`, false},
		{"a subscription", "resources/subscribe", `{"uri":"file://@/leak"}`, false},
		{"a stream of notices", methodListen, `{"notifications":{"resourceSubscriptions":["file://@/twin"]}}`, true},
		{"a task whose call named a link", "tasks/get", `{"taskId":"1"}`, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			e, m := harness.New(t), harness.NewMock(t, harness.Stdio)
			here := strings.NewReplacer("@", e.Dir).Replace
			must(t, os.Link(e.Write("clean/a.go", ""), e.Path("twin")))
			must(t, os.Link(e.Write(".env", "KEY=1"), e.Path("leak")))
			m.Tool(`{"name":"count_matches","inputSchema":{"type":"object","properties":{"pattern":{},"path":{}}}}`, nil)
			m.Tool("read_file", nil)
			m.Tool("get_file", func(r *harness.Request) { r.Result(`{"task":{"taskId":"1","status":"working"}}`) })
			a := wrapMock(t, e, m)
			a.request(methodCall, here(`{"name":"get_file","arguments":{"path":"@/twin"},"task":{}}`))
			m.On(c.method, func(r *harness.Request) { r.Result("{}") })
			before := len(m.Received(c.method))

			stalled, resume := a.stallDisk()
			a.send(c.method, here(c.params))
			receive(t, "a search", stalled)
			a.request("ping", "{}")
			if len(m.Received(c.method)) > before {
				t.Error("it was forwarded before the search had ended")
			}
			resume()
			if reply := a.reply(c.method); len(m.Received(c.method)) > before != c.forwarded {
				t.Errorf("got %s; want forwarded to be %t", reply, c.forwarded)
			}
		})
	}
}
