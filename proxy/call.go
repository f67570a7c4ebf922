package proxy

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate/classify"
	"github.com/callgate/callgate/internal/audit"
	"github.com/callgate/callgate/internal/undo"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

// A call is one use of a tool, resource or prompt.
type call struct {
	*entry
	view        *view      // nil for a resource
	args        wire.Value // as the agent meant them: restored, and less the reason
	reason      string
	noSavedCopy bool
	decision    rules.Decision

	id         string // set once the call is in the journal
	card       string
	task       string      // the journal's id for a call that became a task
	ended      atomic.Bool // the journal has the outcome of that task
	saved      *undo.Saved
	lastChange *audit.Record
}

// unlisted is the decision on a name that is in no list.
var unlisted = rules.Decision{Reason: "the upstream lists no such name, or lists it ambiguously"}

// undecided is the decision of a visible item's call until its arguments are judged.
var undecided = rules.Decision{Action: rules.Deny}

func (x *exchange) callTool() error {
	if x.params.name.Is(resumeName) {
		return x.resume()
	}
	return x.use(toolList)
}

func (x *exchange) getPrompt() error { return x.use(promptList) }

func (x *exchange) use(list *listKind) error {
	if x.params.name.Kind() != wire.KindString {
		return invalidParams("params.name must be a string")
	}
	if err := x.find(list, x.params.name.Str(), time.Time{}); err != nil {
		return err
	}
	if err := x.readArguments(); err != nil {
		return err
	}
	return x.run()
}

// find starts a call to the named item, or refuses it before any argument has
// been looked at.
func (x *exchange) find(list *listKind, name string, notBefore time.Time) error {
	v, err := x.view(list, notBefore)
	if err != nil {
		return err
	}
	// Neither a hidden name nor a missing one is judged here, so both take as long.
	e := v.entries[name]
	refusal := x.hiddenIn(list, v).unusual[e].hidden
	if e == nil {
		refusal = &unlisted
	}
	if refusal == nil {
		x.call = &call{entry: e, view: v, decision: undecided}
		return nil
	}
	x.call = &call{entry: &entry{Item: &classify.Item{Kind: list.kind, Name: name}}, view: v, decision: *refusal}
	return x.notFound(list.kind, name)
}

// decide judges the call with its arguments.
func (x *exchange) decide(noSavedCopy bool) (err error) {
	c := x.call
	c.noSavedCopy = noSavedCopy
	var seen rules.Exposure
	decide := func(j judge) {
		facts := j.facts(c.Item, c.view)
		facts.Args, facts.NoSavedCopy, facts.Exposure = c.args, noSavedCopy, seen
		c.decision = x.policy.Decide(&facts)
	}
	if err := x.withoutStalling(decide); err != nil {
		return err
	}
	if c.decision.Outbound { // only then does it matter what the caller has seen
		if seen, err = x.session.firewall.Exposure.Seen(x.ctx, x.caller); err != nil {
			return err
		}
		if err := x.withoutStalling(decide); err != nil {
			return err
		}
	}
	switch {
	case c.decision.Action == rules.Hide:
		return x.notFound(c.Kind, c.Name)
	case c.decision.Action == rules.Deny:
		return x.denied(c.Item)
	case c.decision.Outbound:
		if _, found := x.conn.cleaner().For(nil, c.decision.Handling.Exempt).Secrets(c.args); found != nil {
			return notExecuted("the arguments hold a secret, and this tool can send data outside.")
		}
	}
	return nil
}

// run takes a call to a visible item the rest of the way.
func (x *exchange) run() error {
	c := x.call
	if err := x.decide(false); err != nil {
		return err
	}
	d := &c.decision
	quick := d.Action == rules.Allow && !d.Writes && d.Save == nil && d.Handling.Rates == nil && !d.Handling.Provenance && !c.isLimited()
	if !quick && !x.mayWait {
		x.call = nil
		return errMustWait
	}
	if d.Save != nil && x.outOfTurn() { // copies are saved in the order of the calls
		x.awaitTurn()
		if err := cmp.Or(context.Cause(x.ctx), x.admit()); err != nil {
			return err
		}
		return x.run()
	}
	if d.Action == rules.Allow {
		if err := x.prepare(); err != nil {
			return err
		}
	}
	if d.Action != rules.Allow && !x.continuesRound() {
		return x.hold()
	}
	return x.commitAndSend()
}

// prepare readies a call that is allowed. If its files cannot be saved, it is
// judged again and may be held after all.
func (x *exchange) prepare() error {
	if x.call.isLimited() { // the upstream's own complaint would be withheld
		if err := x.checkSchema(); err != nil {
			return err
		}
	}
	if err := x.checkRate(); err != nil || x.saveCopies() == nil {
		return err
	}
	return x.decide(true)
}

// commitAndSend puts a call that may change state on disk before it is forwarded.
func (x *exchange) commitAndSend() error {
	if c := x.call; c.decision.Writes {
		entry := x.entry()
		if err := x.session.firewall.Journal.Commit(x.ctx, entry); err != nil {
			return err
		}
		c.id = entry.Call
	}
	return x.send(x.received.Params)
}

func (x *exchange) checkRate() error {
	c := x.call
	if c.decision.Handling.Rates == nil || x.counted {
		return nil
	}
	x.counted = true
	key := string(wire.Array(wire.String(x.caller.Owner()), wire.String(x.caller.Agent), wire.String(x.session.upstream), wire.String(c.Name)))
	wait, err := x.session.firewall.Limiter.Take(x.ctx, key, c.decision.Handling.Rates)
	if err == nil && wait > 0 {
		return notExecuted("the rate limit is reached. Try again in %s.", wait.Truncate(time.Second)+time.Second)
	}
	return err
}

// saveCopies keeps the files that the call changes, where a rule asks for that.
func (x *exchange) saveCopies() (err error) {
	if c := x.call; c.decision.Save != nil {
		c.saved, err = x.session.firewall.Undo.Save(x.ctx, x.caller, x.session.upstream, c.Name, c.decision.Save)
	}
	return err
}

// send forwards the call with the name and arguments that were judged.
func (x *exchange) send(params wire.Value) (err error) {
	c := x.call
	if c.decision.Handling.Provenance && !c.decision.Writes && c.decision.Object != "" {
		c.lastChange, err = x.session.firewall.Journal.LastChange(x.ctx, x.caller, x.session.upstream, c.decision.Object)
		if err != nil {
			return err
		}
	}
	if c.isLimited() {
		x.conn.limited.Store(true)
	}
	if c.Kind == classify.Resource {
		if !x.params.uri.Is(c.Name) {
			params = params.With("uri", wire.String(c.Name))
		}
	} else {
		if !x.params.name.Is(c.Name) {
			params = params.With("name", wire.String(c.Name))
		}
		if args := c.forwarded(); args != nil && !wire.Same(args, x.params.arguments) {
			params = params.With("arguments", args)
		} else if args == nil && x.params.arguments.Kind() == wire.KindObject {
			params = params.Without("arguments") // they are those of callgate_resume
		}
	}
	if x.params.responses != nil && params.Get("inputResponses") != nil {
		for _, response := range x.params.responses.Members() {
			x.conn.place.noteRoots(response)
		}
		responses, err := restore(x.params.responses)
		if err != nil {
			return err
		}
		params = params.With("inputResponses", responses)
	}
	return x.forward(withParams(x.received, params), x.mirrorHeaders(c.entry, params), (*exchange).finishCall)
}

// forwarded returns the arguments with any that a rule binds filled in.
func (c *call) forwarded() wire.Value {
	if c.decision.Args != nil {
		return c.decision.Args
	}
	return c.args
}

// recheck ends a call in flight that its caller may no longer make.
func (x *exchange) recheck(j judge) {
	if x.flight.Load() == nil || x.call == nil {
		return
	}
	facts := j.facts(x.call.Item, nil)
	facts.Args = x.call.args
	if j.policy.Decide(&facts).Action < rules.Confirm {
		revoked := *x.denied(x.call.Item)
		revoked.outcome = outcomeUnknown
		x.abort(&revoked)
	}
}
