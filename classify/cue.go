package classify

// A cue is a set of the vocabulary's narrower categories. Each settles one
// question, where a tag says what a word is.
type cue uint64

// The cues, in the order of cueNames.
const (
	cueCompute cue = 1 << iota
	cueParse
	cuePattern
	cueRework
	cueQuantity
	cueCheck
	cueAsks
	cueIssue
	cueEnding
	cueInquiry
	cueArtifact
	cueLasting
	cueCheckout
	cueReveal
	cueMask
	cueDisclosed
	cueProviso
	cueHolder
	cueScreen
	cueExpression
	cueMarket
	cueResearch
	cueLaw
	cueOwned
	cueMine
	cueItself
	cueOffered
	cueEnglish
	cueSearch
	cuePack
	cueContents
	cuePlace
	cueID
	cueServer
	cueOpener
	cueDatum
	cuePayload
	cueManual
	cueDealing
	cueListed
	cueChain
	cueDiary
	cueSignIn
	cueMath
	cueSolve
	cueWhole
	cueUnsaved
	cueAddend
	cueFetches
	cueMarketTopic
	cueResearchTopic
	cueLawTopic
	cueRecord
	cueFiled
	cueAdvises
	cueCopied
	cuePaging
	cuePeriod
)

var cueNames = []string{
	"compute", "parse", "pattern", "rework", "quantity", "check", "asks", "issue", "ending", "inquiry",
	"artifact", "lasting", "checkout", "reveal", "mask", "disclosed", "proviso", "holder", "screen", "expression",
	"market", "research", "law", "owned", "mine", "itself", "offered", "english", "search", "pack",
	"contents", "place", "id", "server", "opener", "datum", "payload", "manual", "dealing", "listed",
	"chain", "diary", "sign_in", "math", "solve", "whole", "unsaved", "addend", "fetches", "market_topic",
	"research_topic", "law_topic", "record", "filed", "advises", "copied", "paging", "period",
}

func (p phrase) cued(cues cue) bool { return p.meaning().cued(cues) }
