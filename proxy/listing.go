package proxy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/callgate/callgate/classify"
	"github.com/callgate/callgate/internal/audit"
	"github.com/callgate/callgate/internal/sanitize"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

// A judge asks the policy about one caller on one connection.
type judge struct {
	conn   *conn
	caller *rules.Caller
	policy *rules.Policy
	now    time.Time
	list   *rules.Host // set by forList

	postponed *bool // set by withoutStalling
}

func (x *exchange) judge() judge {
	return judge{conn: x.conn, caller: x.caller, policy: x.policy, now: x.judged}
}

// withoutStalling runs decide on a request that is yet to be forwarded. A search of
// folders can take seconds, so on the session's reader it returns errMustWait instead.
func (x *exchange) withoutStalling(decide func(judge)) error {
	j := x.judge()
	if !x.mayWait {
		j.postponed = &x.postponed
	}
	if decide(j); x.postponed {
		x.call, x.postponed = nil, false
		return errMustWait
	}
	return nil
}

// judge returns the judge for messages that belong to no request.
func (s *Session) judge() (judge, error) {
	caller, err := s.caller()
	return judge{conn: s.conn.Load(), caller: caller, policy: s.firewall.Policy(), now: time.Now()}, err
}

// forList returns a judge for the many resources in one message. Each may be a hard
// link, and would otherwise have the same folders searched again.
func (j judge) forList() judge {
	j.list = j.host().ForList(j.policy)
	return j
}

func (j judge) facts(item *classify.Item, v *view) rules.Facts {
	return rules.Facts{
		Now: j.now, Caller: j.caller, Upstream: j.conn.key.upstream, Item: item,
		Quarantined: v != nil && v.quarantined[item.Name], Host: j.host(), Postponed: j.postponed,
	}
}

// listing decides whether some call to the item could pass.
func (j judge) listing(item *classify.Item, v *view) rules.Decision {
	facts := j.facts(item, v)
	facts.Listing, facts.Exposure = true, rules.SawPrivate|rules.SawUntrusted // a list is the same before and after
	return j.policy.Decide(&facts)
}

func (x *exchange) listTools() error   { return x.list(toolList) }
func (x *exchange) listPrompts() error { return x.list(promptList) }

// list answers with a page of the catalog. Asking for the first page fetches
// them all, so the agent sees the very definitions that calls are judged by.
func (x *exchange) list(list *listKind) error {
	var cursor wire.Value
	notBefore := x.started
	if x.params.cursor.Kind() > wire.KindNull {
		cursor, notBefore = x.params.cursor, time.Time{}
	}
	v, err := x.view(list, notBefore)
	if err != nil {
		return err
	}
	if v.refusal != nil {
		return v.refusal
	}
	index := slices.IndexFunc(v.pages, func(p page) bool {
		return p.cursor.Kind() == cursor.Kind() && p.cursor.Str() == cursor.Str()
	})
	if index < 0 {
		if !cursor.Is("") {
			return invalidParams("Invalid cursor")
		}
		index = 0 // some clients send an empty cursor for the first page
	}
	j := x.judge()
	hidden := x.hiddenIn(list, v)
	original := v.pages[index].result
	result := editMember(original, list.member, func(definitions wire.Value) wire.Value {
		if definitions.Kind() != wire.KindArray {
			return wire.Array()
		}
		shown := definitions.MapElements(func(definition wire.Value) wire.Value { return hidden.present(definition, v) })
		if list == toolList && index == len(v.pages)-1 && hidden.holds {
			shown = wire.Array(append(slices.Collect(shown.Elements()), resumeDefinition)...)
		}
		return shown
	})
	result, _ = x.conn.cleaner().Value(x.privately(result, original))
	x.session.noteListed(j)
	if v.origin.Streamed {
		x.reply.Open()
	}
	x.finish(wire.Response(x.received.ID, result), 0)
	return nil
}

// present returns a definition as the caller gets it, or nil if it is hidden.
func (h *hiddenNames) present(definition wire.Value, v *view) wire.Value {
	e := v.entries[string(definition.Get("name").Text())]
	how := h.unusual[e]
	if e == nil || how.hidden != nil {
		return nil
	}
	definition = h.forget(definition)
	if how.limited { // the limited form leaves out required fields
		definition = definition.Without("outputSchema")
	}
	if how.held && definition.Get("inputSchema").Kind() == wire.KindObject {
		definition = definition.WithAt([]string{"inputSchema", "properties", reasonName}, reasonSchema)
	}
	return definition
}

// privately keeps a result that depends on the caller out of shared caches.
func (x *exchange) privately(result, original wire.Value) wire.Value {
	if !x.stateless || (!x.session.firewall.Serving && wire.Same(result, original)) {
		return result
	}
	result = editMember(result, "cacheScope", func(wire.Value) wire.Value { return wire.String("private") })
	return editMember(result, "ttlMs", func(ttl wire.Value) wire.Value {
		if ms, ok := ttl.Int(); ok && ms <= maxCacheTTL.Milliseconds() {
			return ttl
		}
		return wire.Int(maxCacheTTL.Milliseconds())
	})
}

// report tells the operator what a new catalog hides and holds, and why.
func (x *exchange) report(list *listKind, v *view) error {
	f, j := x.session.firewall, x.judge()
	key := fmt.Sprintf("%q %x %p %d %s", x.session.upstream, v.digest, x.policy, len(v.quarantined), x.caller.Key())
	if _, done := f.reported.get(key); done || len(v.entries) == 0 {
		return nil
	}
	var (
		counts   [rules.Allow + 1]int
		hidden   []string
		findings = map[string]int{}
	)
	for _, name := range slices.Sorted(maps.Keys(v.entries)) {
		e := v.entries[name]
		decision := j.listing(e.Item, v)
		counts[decision.Action]++
		if decision.Action == rules.Hide && len(hidden) < maxReported {
			hidden = append(hidden, sanitize.Visible(name+": "+decision.Reason))
		}
		if _, found := x.conn.cleaner().Value(e.Definition); found != nil {
			x.session.log().Warn("a definition carries hidden text, control tags or secrets; it is cleaned",
				zap.String(list.noun, sanitize.Visible(name)), zap.Any("found", found))
			for kind, n := range found {
				findings[kind] += n
			}
		}
	}
	summary := fmt.Sprintf("%s: %d allowed, %d held for approval, %d hidden", list.member, counts[rules.Allow], counts[rules.Confirm], counts[rules.Hide])
	if f.Serving {
		x.session.log().Info(summary, zap.String("user", x.caller.User))
	} else {
		f.Log.Info(summary)
		for _, line := range hidden {
			f.Log.Info("hidden: " + line)
		}
	}
	f.reported.put(key, struct{}{})
	return f.Journal.Note(&audit.Entry{
		Time: x.judged, Kind: "catalog", Caller: x.caller, Upstream: x.session.upstream, Method: list.method,
		Reason: strings.Join(append([]string{summary}, hidden...), "; "), Findings: findings,
	})
}
