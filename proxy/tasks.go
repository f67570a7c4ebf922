package proxy

import (
	"cmp"
	"crypto/rand"
	"errors"

	"github.com/callgate/callgate/internal/transport"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

// A taskKey names an MCP task of one caller, so its id is of no use to another.
// A server may count tasks from 1 on each connection, or keep them beyond one, so
// a task is remembered with its connection and also without.
type taskKey struct {
	caller, upstream, id string
	conn                 uint64
}

// maxEchoed is the size up to which a task's arguments are kept, to tell an echo
// of them from a denial.
const maxEchoed = 4 << 10

// rememberTask notes which call a task came from, as its result comes later.
func (x *exchange) rememberTask(c *call, id wire.Value) {
	c.task = cmp.Or(c.id, rand.Text())
	origin := &call{entry: c.entry, decision: c.decision, lastChange: c.lastChange, id: c.task, card: c.card}
	origin.decision.Args = nil
	if len(c.args) <= maxEchoed {
		origin.args = c.args.Clone()
	}
	for _, conn := range []uint64{x.conn.serial, 0} {
		x.session.firewall.tasks.put(taskKey{x.caller.Key(), x.session.upstream, id.Str(), conn}, origin)
	}
}

// task returns the call behind a task, if the caller may still see it.
func (j judge) task(id wire.Value) *call {
	key := taskKey{j.caller.Key(), j.conn.key.upstream, id.Str(), j.conn.serial}
	origin, ok := j.conn.firewall.tasks.get(key)
	if key.conn = 0; !ok {
		origin, ok = j.conn.firewall.tasks.get(key)
	}
	if !ok || id.Kind() != wire.KindString {
		return nil
	}
	facts := j.facts(origin.Item, j.conn.views.tools.Load())
	facts.Args, facts.Listing = origin.args, origin.args == nil
	if j.policy.Decide(&facts).Action < rules.Confirm {
		return nil
	}
	return origin
}

// useTask handles each request about one task.
func (x *exchange) useTask() error {
	var origin *call
	if err := x.withoutStalling(func(j judge) { origin = j.task(x.received.Params.Get("taskId")) }); err != nil {
		return err
	}
	if origin == nil {
		return errTaskNotFound
	}
	return x.forwardAbout(x.received, origin, errTaskNotFound, func(x *exchange, m *wire.Message, via transport.Origin) error {
		if x.method == methodTaskResult {
			p, instead, err := x.taskOutcome(origin, m)
			if instead != nil {
				x.finish(wire.Response(x.received.ID, instead.result()), 0)
			} else if err == nil {
				x.respondProcessed(m, p, via)
			}
			return err
		}
		body, err := x.taskStatus(origin, m.Body())
		if err == nil {
			x.respond(m, body, via)
		}
		return err
	})
}

// taskOutcome is process for the outcome of a task. It returns either that, or
// the refusal that stands for the tool's result.
func (x *exchange) taskOutcome(origin *call, m *wire.Message) (processed, *refusal, error) {
	p, err := x.process(origin, m)
	r, _ := errors.AsType[*refusal](err)
	detail := ""
	if d, denied := errors.AsType[*denial](err); denied {
		r, detail, p = errObjectNotFound, d.Error(), processed{outcome: outcomeDenied}
	} else if r != nil && r.forTool {
		detail, p = r.message, processed{outcome: outcomeError}
	} else if err != nil {
		return processed{}, nil, err
	}
	if origin.ended.Swap(true) {
		return p, r, nil
	}
	started := &exchange{session: x.session, conn: x.conn, caller: x.caller, method: methodCall, call: origin}
	if err := started.record(p.outcome, detail, p.body, p.findings); err != nil {
		origin.ended.Store(false)
		return processed{}, nil, err
	}
	return p, r, nil
}

// bareStatus returns the state of a task without its outcome, or a message that
// gives a denial or sensitive data away.
func (c *conn) bareStatus(origin *call, status wire.Value) wire.Value {
	status = dropVariants(status, "result", "error").Without("result").Without("error")
	return editMember(status, "statusMessage", func(message wire.Value) wire.Value {
		if origin.isLimited() || c.findDenial(origin, message, true) != nil {
			return nil
		}
		return message
	})
}

// taskStatus filters and cleans the state of a task, with any outcome inside it.
func (x *exchange) taskStatus(origin *call, status wire.Value) (wire.Value, error) {
	result, failure := status.Get("result"), status.Get("error")
	status, err := x.conn.screenInputRequests(x.conn.bareStatus(origin, status))
	if err != nil {
		return nil, err
	}
	status, _ = x.conn.cleanerFor(origin).Value(status)
	if result == nil && failure == nil {
		return status, nil
	}
	p, instead, err := x.taskOutcome(origin, &wire.Message{Result: result, Error: failure})
	switch {
	case err != nil:
		return nil, err
	case instead != nil:
		return status.Without("statusMessage").With("status", wire.String("completed")).With("result", x.completed(instead.result())), nil
	case failure != nil:
		return status.With("error", p.body), nil
	}
	return status.With("result", p.body), nil
}

func (x *exchange) listTasks() error {
	return x.forward(x.received, nil, editing(func(result wire.Value) (wire.Value, error) {
		j := x.judge()
		return editElements(result, "tasks", func(status wire.Value) wire.Value {
			origin := j.task(status.Get("taskId"))
			if origin == nil {
				return nil
			}
			if origin.decision.Handling.Mask != nil { // the list is cleaned as one, without each call's masks
				status = status.Without("statusMessage")
			}
			return x.conn.bareStatus(origin, status)
		}), nil
	}))
}
