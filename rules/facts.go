// Package rules loads a YAML policy and decides calls by it. Deciding is pure:
// the time and all stored state arrive as facts.
package rules

import (
	"os"
	"time"

	"github.com/callgate/callgate/classify"
	"github.com/callgate/callgate/internal/wire"
)

// Scope is a ceiling on what a credential or grant allows.
type Scope uint8

// The scopes, from least to most.
const (
	ScopeNone Scope = iota
	ScopeRead
	ScopeWrite
	ScopeManage
)

// A Context says for whom a caller acts. It comes from the credential alone.
type Context struct {
	Tenant, Org, Team, User, Profile string
}

// A Caller is an agent acting for a person. It is a snapshot that never changes.
type Caller struct {
	Context
	Credential string // identifies the token without revealing it
	Agent      string
	Anonymous  bool
	Local      bool           // the owner of this machine, through wrap: needs no grants
	Scope      Scope          // the token's ceiling
	Tools      []string       // the token's globs of "upstream/tool" or "tool"; none means all
	Trust      classify.Class // the highest class for this client; unknown means no cap
	Groups     []string       // from the provider's claims; the policy may add more
	Grants     []Grant        // stored for this user, tenant and organisation
	Task       *Task
	Epoch      string // changes when the owner opens a task or is signed out everywhere; a card is good for one
}

// A Grant is membership of a space, or of a whole upstream if Space is empty.
type Grant struct {
	Upstream string `yaml:"upstream"`
	Space    string `yaml:"space"`
	Scope    Scope  `yaml:"scope"`
}

// A Task narrows a caller to some systems and actions until a deadline.
type Task struct {
	ID       string
	Title    string
	Allow    []string // globs of "upstream" or "upstream/tool"
	Scope    Scope
	Deadline time.Time
}

// Exposure is what a caller has been sent so far.
type Exposure uint8

// The two things which, with an outbound call, make the trifecta.
const (
	SawPrivate Exposure = 1 << iota
	SawUntrusted
)

// Facts is all that one decision depends on.
type Facts struct {
	Now      time.Time
	Caller   *Caller
	Upstream string
	Item     *classify.Item
	// Listing asks whether some call could pass. Args is then not looked at.
	Listing     bool
	Args        wire.Value
	Quarantined bool // the definition differs from its pin
	Exposure    Exposure
	NoSavedCopy bool // the files that an undo rule covers could not be saved
	Host        *Host
	// Postponed, unless nil, keeps Decide from searching folders for credentials, a
	// client's config or a hard link's other names. A call that needs that is refused, and this is set.
	Postponed *bool
	Trace     bool // fill Decision.Trace
}

// Host describes the machine that Callgate runs on. Nil protects nothing.
type Host struct {
	Own   string // the caller's own folder, which is open even inside a protected one
	Ports []int  // the approver's ports
	// Open opens each folder that a search reads. A test puts a slow disk here.
	Open func(name string, flag int, perm os.FileMode) (*os.File, error)

	protected []string // path keys of the files and folders that no call may point at

	// The rest is nil for a remote upstream.
	bases             []string // where its relative paths may start
	given             []string // those that are on its command line, or the client's roots
	look              func(path string) fileState
	holdsClientConfig func(folder string) bool
	files             map[string]fileState // read so far, in the copy that one decision uses
	names             *search              // for hard links, in such a copy or that of one list
}

// Action is what happens to a call. The zero value refuses.
type Action uint8

// The actions, from most to least strict.
const (
	Hide Action = iota // the item is neither listed nor callable
	Deny               // the item is visible, but this call is a 404
	Confirm
	Allow
)

// The six barriers. A call runs only if it passes them all.
const (
	BarrierPermissions  = "permissions"  // the user's roles and grants
	BarrierToken        = "token"        // the agent's scope and tool list
	BarrierTrust        = "trust"        // the client's cap on the class
	BarrierClass        = "class"        // the item's own protection
	BarrierPurpose      = "purpose"      // the owner's task, or a rule's statement
	BarrierConfirmation = "confirmation" // a person's answer to a card
)

// What else refuses or holds a call, whoever makes it.
const (
	BarrierPin       = "pin"
	BarrierOpenWorld = "open-world"
	BarrierCondition = "condition" // it could not be evaluated
	BarrierProtected = "protected" // Callgate's own files and ports, and clients' configs
	BarrierTrifecta  = "trifecta"
	BarrierUndo      = "undo"  // no copy could be saved
	BarrierSpace     = "space" // two spaces in one call, or a contrary bound argument
)

// A Decision is an action with its grounds, and how to carry it out.
type Decision struct {
	Action        Action
	Class         classify.Class
	Risk          classify.Risk
	Effect        classify.Effect
	Areas         classify.Areas
	Reversibility classify.Reversibility
	OpenWorld     bool
	Barrier       string // what refused or held the call: a Barrier constant; empty if nothing did
	Reason        string // for the operator, never the agent; it quotes no argument's value
	Rule          string // file:line of the deciding rule, if a rule decided
	Trace         []Step

	Args     wire.Value // the arguments to forward, with bound ones filled in
	Space    string
	Object   string // what the call reads or changes, if that can be told
	Purpose  string
	Writes   bool     // it may change state, so it is journalled before it is forwarded
	Outbound bool     // it can carry data to outsiders
	Trifecta bool     // it is held because of Facts.Exposure
	Exposes  Exposure // what its result is
	Save     []string // files to save first, for undo; the action assumes that they are
	Handling *Handling

	rules []*Rule // that matched
}

// A Step is one line of a decision's trace.
type Step struct {
	By   string // the classifier, the arguments, a rule's file:line, or a barrier
	Text string
}

// Handling is the merged detail of the rules that matched. It is never nil in a
// decision, and must not be changed.
type Handling struct {
	Release    *Release // if set, the result goes out only in that limited form, also after a card
	Rates      []Rate
	Mask       []string
	Exempt     []string
	Provenance bool
	Card       Card
	Preview    *Preview
	Approvers  Approvers
}
