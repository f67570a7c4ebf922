package proxy

import (
	"strings"

	"github.com/callgate/callgate/internal/wire"
)

// subscribe handles resources/subscribe and resources/unsubscribe.
func (x *exchange) subscribe() error {
	if err := x.findRequestedResource(); err != nil {
		return err
	}
	s, uri := x.session, x.call.Name
	if x.conn.shared {
		adding := x.method == "resources/subscribe"
		if err := s.setSubscribed(uri, adding); err != nil {
			return err
		}
		if !adding { // other sessions may still want the notices
			x.finish(wire.Response(x.received.ID, wire.EmptyObject), 0)
			return nil
		}
	}
	m := x.received
	if !x.params.uri.Is(uri) {
		m = withParams(m, m.Params.With("uri", wire.String(uri)))
	}
	return x.forwardAbout(m, x.call, x.denied(x.call.Item), editing(nil))
}

func (s *Session) setSubscribed(uri string, on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !on:
		delete(s.subscribed, uri)
	case len(s.subscribed) >= maxSubscriptions:
		return refusef("too many subscriptions (the limit is %d)", maxSubscriptions)
	case s.subscribed == nil:
		s.subscribed = map[string]struct{}{uri: {}}
	default:
		s.subscribed[uri] = struct{}{}
	}
	return nil
}

// subscribes reports whether the session asked about uri or a parent of it.
func (s *Session) subscribes(uri string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for subscribed := range s.subscribed {
		if strings.HasPrefix(uri, subscribed) {
			return true
		}
	}
	return false
}

// listen opens a stream of notices, less those about what the caller cannot see.
func (x *exchange) listen() error {
	var params wire.Value
	if err := x.withoutStalling(func(j judge) { params = j.visibleSubscriptions(x.received.Params) }); err != nil {
		return err
	}
	x.session.noteListed(x.judge())
	return x.forward(withParams(x.received, params), nil, editing(func(result wire.Value) (wire.Value, error) {
		return x.tagged(result), nil
	}))
}

func (j judge) visibleSubscriptions(params wire.Value) wire.Value {
	return editMember(params, "notifications", func(filter wire.Value) wire.Value {
		filter = editElements(filter, "resourceSubscriptions", func(uri wire.Value) wire.Value {
			if !j.showsResource(uri.Str(), nil) {
				return nil
			}
			return uri
		})
		return editElements(filter, "taskIds", func(id wire.Value) wire.Value {
			if j.task(id) == nil {
				return nil
			}
			return id
		})
	})
}

// tagged gives a message of a listen stream the id that the agent knows it by.
func (x *exchange) tagged(body wire.Value) wire.Value {
	return editMember(body, "_meta", func(meta wire.Value) wire.Value {
		return editMember(meta, wire.MetaSubscription, func(id wire.Value) wire.Value {
			if string(id) == string(x.received.ID) {
				return id
			}
			return x.received.ID
		})
	})
}

// announceChange tells the agent that its lists may have changed.
func (s *Session) announceChange() {
	for _, list := range []string{"tools", "prompts", "resources"} {
		method := "notifications/" + list + "/list_changed"
		if c := s.conn.Load(); c != nil && !s.opening.Stateless && c.greeting.offers(list) {
			_ = s.send(wire.Request(nil, method, nil).Raw) // an agent that is gone lists again when it returns
		}
		for _, x := range s.open() {
			if x.method == methodListen && x.acknowledged.Load() && x.received.Params.Get("notifications", list+"ListChanged").True() {
				params := wire.EmptyObject.WithAt([]string{"_meta", wire.MetaSubscription}, x.received.ID)
				_ = x.reply.Send(wire.Request(nil, method, params).Raw)
			}
		}
	}
}
