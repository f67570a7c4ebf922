package proxy

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/callgate/callgate/internal/transport"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

// An exchange is one request of an agent, from its arrival to its answer.
type exchange struct {
	// These never change once the exchange is tracked.
	session   *Session
	received  *wire.Message
	method    string
	key       string
	params    params
	stateless bool
	exclusive bool
	reply     transport.Stream
	waiting   context.Context
	header    http.Header
	identity  Identity
	tracked   bool
	started   time.Time
	ctx       context.Context // ends, with the answer as its cause, when the exchange is aborted
	cancel    context.CancelCauseFunc

	sameID       *exchange // guarded by the session's lock
	flight       atomic.Pointer[flight]
	holding      atomic.Pointer[context.CancelFunc]
	leaving      atomic.Bool // the hold must end
	acknowledged atomic.Bool // a listen stream has had its first message

	// These belong to the owner, and do not change once there is a flight.
	mayWait     bool
	postponed   bool // a decision needs a search that it could not wait for
	after, turn chan struct{}
	caller      *rules.Caller
	policy      *rules.Policy
	judged      time.Time
	conn        *conn
	call        *call     // the judged use of a tool, resource or prompt
	about       *call     // in its place, for a request about an item or task
	missing     *refusal  // what the upstream's denial of that becomes
	counted     bool      // against the call's rate limits
	progressed  float64   // how far a hold has counted
	reported    time.Time // when it last did
	stopTimers  []func() bool
	settled     bool // the journal has the outcome

	cleanedSize int // of a response that cleaning changed; set by whoever finishes
}

// errMustWait sends a request down its road again on a goroutine of its own.
// A road returns it before doing anything that must not be done twice.
var errMustWait = errors.New("this request has to wait")

// errWithdrawn ends an exchange that the agent cancelled, with no response.
var errWithdrawn = errors.New("cancelled by the agent")

func (s *Session) request(in transport.Inbound) {
	m := in.Message
	if !in.Exclusive {
		m = m.Clone()
	}
	x := &exchange{
		session: s, received: m, method: m.Method, key: wire.IDKey(m.ID), started: time.Now(),
		reply: in.Reply, waiting: in.Waiting, header: in.Header, exclusive: in.Exclusive, mayWait: in.Exclusive,
	}
	x.ctx, x.cancel = context.WithCancelCause(context.Background())
	malformed := x.params.read(m)
	x.stateless = s.opening.Stateless || x.params.version != nil
	err := s.track(x, in.Pass)
	if err == nil {
		err = malformed
	}
	if err == nil {
		err = x.travel()
	}
	if errors.Is(err, errMustWait) {
		x.mayWait = true
		x.joinQueue()
		go func() { x.failIf(x.travel()) }()
		return
	}
	x.failIf(err)
}

// travel judges the request and sends it on or answers it. After an error the
// caller still owns the exchange; after nil it does not.
func (x *exchange) travel() error {
	road := roadOf(x.method, x.stateless)
	if road == nil {
		return x.methodNotFound()
	}
	if err := x.admit(); err != nil {
		return err
	}
	if x.outOfTurn() && !x.mayWait {
		return errMustWait
	}
	return road(x)
}

// admit takes the caller's rights and the policy as they are now.
func (x *exchange) admit() error {
	s := x.session
	if err := s.firewall.Ready(); err != nil {
		return err
	}
	caller, err := x.identity.Caller(x.ctx)
	if err != nil {
		return err
	}
	x.caller, x.policy, x.judged = caller, s.firewall.Policy(), x.started
	if x.conn != nil { // it is being judged again
		x.judged = time.Now()
	}
	x.conn, err = s.connect(x.ctx, caller)
	return err
}

// joinQueue makes later calls on this connection wait until x is on its way, so
// that a read sent after a write does not overtake it while the journal syncs.
func (x *exchange) joinQueue() {
	if s := x.session; s.opening.Serial && x.method == methodCall {
		x.turn = make(chan struct{})
		s.mu.Lock()
		s.queue = x.turn
		s.mu.Unlock()
	}
}

func (x *exchange) outOfTurn() bool {
	if x.after == nil || x.method != methodCall {
		return false
	}
	select {
	case <-x.after:
		return false
	default:
		return true
	}
}

func (x *exchange) awaitTurn() {
	if x.outOfTurn() {
		select {
		case <-x.after:
		case <-x.ctx.Done():
		}
	}
}

// leaveQueue returns the function that lets the next call go.
func (x *exchange) leaveQueue() (pass func()) {
	turn := x.turn
	if turn == nil {
		return func() {}
	}
	x.turn = nil
	if after := x.after; x.outOfTurn() { // x ended early, but those before it have not
		return func() {
			go func() {
				<-after
				close(turn)
			}()
		}
	}
	return func() { close(turn) }
}

// forward sends m, which is the request as it was judged, and gives up ownership.
// The response comes to handle, which finishes the exchange or returns an error.
func (x *exchange) forward(m *wire.Message, header http.Header, handle handler) error {
	x.awaitTurn()
	defer x.leaveQueue()()
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	x.startTimers()
	ctx, c := x.ctx, x.conn
	f := &flight{session: x.session, exchange: x, handle: handle}
	m, err := c.board(f, x.conn.withholdRoots(m), x.params.token)
	if err != nil {
		return err
	}
	x.flight.Store(f)
	if ctx.Err() != nil { // aborted before the flight could be seen
		x.abort(context.Cause(ctx))
		return nil
	}
	c.link.Send(ctx, transport.Outbound{Message: m, Exclusive: x.exclusive, Header: header})
	return nil
}

// forwardAbout forwards a request that names an item or task without calling it.
// If the upstream denies that, the answer is missing.
func (x *exchange) forwardAbout(m *wire.Message, about *call, missing *refusal, handle handler) error {
	x.call, x.about, x.missing = nil, about, missing
	return x.forward(m, nil, func(x *exchange, m *wire.Message, origin transport.Origin) error {
		// An error from tasks/result is the tool's own.
		if statusDenial(origin.Status, m.Error) != nil || (m.Error != nil && x.method != methodTaskResult && x.conn.findDenial(about, m.Error, true) != nil) {
			return missing
		}
		return handle(x, m, origin)
	})
}

func (x *exchange) startTimers() {
	if x.stateless && x.header != nil { // there, closing the stream is how to cancel
		x.stopTimers = append(x.stopTimers, context.AfterFunc(x.waiting, func() { x.abort(errWithdrawn) }))
	}
	if limit := x.session.config.Timeout; limit > 0 && x.method != methodListen {
		timer := time.AfterFunc(limit, func() {
			x.abort(refusef("the upstream did not answer within %s; the outcome is unknown", limit))
		})
		x.stopTimers = append(x.stopTimers, timer.Stop)
	}
}

// abort ends the exchange with the answer that cause stands for. Anyone may
// call it at any time.
func (x *exchange) abort(cause error) {
	f := x.flight.Load()
	if f == nil {
		x.cancel(cause) // the owner sees that
		if f = x.flight.Load(); f == nil {
			return
		}
	}
	if f.conn.abandon(f, x.stateless) {
		x.cancel(cause)
		x.failIf(cause)
	}
}

// failIf answers with the refusal that err is. Any other error means that the
// request could not be judged; its text is for the operator alone.
func (x *exchange) failIf(err error) {
	if err == nil {
		return
	}
	x.leaveQueue()()
	if x.ctx.Err() != nil {
		err = context.Cause(x.ctx)
	}
	if x.call != nil {
		x.settleFailure(err)
	}
	if errors.Is(err, errWithdrawn) {
		x.finish(nil, 0)
		return
	}
	r, ok := errors.AsType[*refusal](err)
	if !ok {
		x.session.log().Error("request refused", zap.String("method", x.method), zap.Error(err))
		r = errUndecided
		if _, unstarted := errors.AsType[*startError](err); unstarted {
			r = errUnstarted
		} else if x.flight.Load() != nil {
			r = errWithheld
		}
	}
	x.finish(r.response(x), r.status)
}

// finish sends the response, which has been cleaned.
func (x *exchange) finish(response wire.Value, status int) {
	for _, stop := range x.stopTimers {
		stop()
	}
	if x.tracked {
		x.session.untrack(x)
		defer x.session.landed(x)
	}
	x.reply.Finish(response, status)
	if len(x.received.Raw)+max(len(response), x.cleanedSize) > wire.HugeSize {
		x.session.firewall.collectSoon(x.cleanedSize)
	}
}

// respond finishes with the upstream's response, given the result or error that
// should stand in it.
func (x *exchange) respond(m *wire.Message, body wire.Value, origin transport.Origin) {
	if original := m.Body(); !wire.Same(body, original) {
		m = m.Replace(original, body)
	}
	if string(m.ID) != string(x.received.ID) {
		m = m.Replace(m.ID, x.received.ID)
	}
	if origin.Streamed {
		x.reply.Open()
	}
	x.finish(x.conn.cleanEnvelope(m), statusOf(origin))
}

// statusOf returns the HTTP status to relay. Clients tell protocol eras apart by
// a 400 or 404; an upstream's 401 or 403 is about our credential, not theirs.
func statusOf(origin transport.Origin) int {
	if origin.Status == http.StatusBadRequest || origin.Status == http.StatusNotFound {
		return origin.Status
	}
	return 0
}

func (s *Session) log() *zap.Logger { return s.firewall.Log.With(zap.String("upstream", s.upstream)) }
