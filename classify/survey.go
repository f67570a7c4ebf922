package classify

import (
	"math/bits"
	"slices"
)

// A server is what a list of tools shows as a whole. It can only tighten a verdict.
type server struct {
	theme     tag            // what a good part of the tools are about
	fields    tag            // what a few of them are about
	touches   tag            // what over a tenth of them show, be that only one
	devoted   tag            // those that most of the tools work in
	publishes tag            // those in which much of what it serves is public
	nouns     map[string]tag // the areas that some tool ties each of the server's own nouns to
}

// themes says what share of a server's tools must be about something for it to
// count as the theme of them all: one in so many, and at least three.
var themes = []struct {
	about tag
	oneIn int
}{
	{tagFinance, 4},
	{tagPermissions, 3},
	{tagHealth, 4},
	{tagSalary | tagHR, 4},
	{tagCorrespondence, 3},
	{tagSecurityLogs, 3},
	{tagTaxContracts, 3},
	{tagBrowser | tagWeb, 3},
	{tagFile | tagFolder, 3},
	{tagSecret, 8}, // a password manager has many tools for its folders and members
}

// The words of these fields turn up in any long description, as "budget" and "legal"
// do, so some tool's name or first sentence must have one.
const everyday = tagFinance | tagHR | tagTaxContracts | tagPermissions

func survey(tools []*evidence) server {
	s := server{theme: themeOf(tools), nouns: nounsOf(tools)}
	s.publishes = publishedBy(tools)
	personal := slices.DeleteFunc(slices.Clone(tools), (*evidence).isImpersonal)
	// Two tools of twenty show a field; one never does. A suite of many products is
	// in the field of each, so six always do.
	shown := tally{enough: min(6, 2+(len(tools)-5)/16)}
	shows := make([]tag, len(personal))
	touched := tally{enough: len(tools)/10 + 1}
	var spoken, hinted tag
	for i, e := range personal {
		shows[i] = e.shows()
		shown.add(shows[i])
		touched.add(shows[i])
		about := e.name.meaning().with(e.summary.meaning())
		spoken, hinted = spoken|about.tags, hinted|about.signs
	}
	s.fields = (shown.reached|jargon(personal))&(fieldsOf(spoken|hinted)|^everyday) | fieldsOf(s.theme)
	s.touches = touched.reached & fieldsOf(spoken|hinted)

	// Where a field's words and objects cover most tools, the rest are its objects
	// too. Signs alone do not show that much.
	covered := tally{enough: max(3, len(tools)/2+1)}
	for i, e := range personal {
		covered.add((shows[i] | e.name.object().meaning().objects) & s.fields)
	}
	s.devoted = covered.reached&fieldsOf(spoken) | s.theme
	// Many servers have tools for their own keys. Only in a vault do the rest concern credentials.
	if !slices.ContainsFunc(tools, func(e *evidence) bool { return slices.ContainsFunc(e.summary, term.isVault) }) {
		s.devoted &^= tagSecret
	}
	return s
}

// publishedBy returns the fields in which much of a server's data is public. A broker
// has a few tools for markets; a clinic's few for literature say nothing of the rest.
func publishedBy(tools []*evidence) tag {
	some, many := tally{enough: max(2, (len(tools)+5)/6)}, tally{enough: max(2, (len(tools)+2)/3)}
	for _, e := range tools {
		fields := e.published()
		some.add(fields)
		many.add(fields)
	}
	return some.reached&tagFinance | many.reached
}

func themeOf(tools []*evidence) (theme tag) {
	for _, t := range themes {
		count := 0
		for _, e := range tools {
			if e.isAbout(t.about) {
				count++
			}
		}
		if count >= 3 && count*t.oneIn >= len(tools) {
			theme |= t.about
		}
	}
	return theme
}

func (e *evidence) isAbout(tags tag) bool {
	switch {
	case tags == tagSecret: // many a description says that it needs an API key
		return e.name.has(tags) || e.summary.has(tags) && !e.summary.has(tagDenies) || e.name.has(anyWrite) && e.takesSecret()
	case e.name.has(tags), e.summary.has(tags):
		return true
	}
	return tags&tagWeb != 0 && e.param(func(p *param) bool {
		return p.top && p.required && len(p.words) == 1 && p.head().is(tagURL) && !p.isRoute()
	}) != nil
}

func (e *evidence) takesSecret() bool {
	return e.param(func(p *param) bool { return p.free() && p.words.has(tagSecret) && !p.signsIn() }) != nil
}

// nounsOf ties nouns to the areas that any tool's description names for them.
// What is saved with a password holds it, unless reads take one too, to sign in.
func nounsOf(tools []*evidence) map[string]tag {
	signsIn := slices.ContainsFunc(tools, func(e *evidence) bool { return !e.name.has(anyWrite) && e.takesSecret() })
	nouns := map[string]tag{}
	for _, e := range tools {
		if noun := e.noun(); noun != "" {
			nouns[noun] |= e.summary.clause().last().tags & sensitive &^ (tagSecret | tagCredentials | tagPermissions)
			if !signsIn && e.takesSecret() {
				nouns[noun] |= tagCredentials
			}
		}
	}
	return nouns
}

// jargon returns the fields that many different words point at, wherever in the
// definitions they stand. The objects in names count half, and never alone.
func jargon(tools []*evidence) (found tag) {
	var words, objects tally
	seenWords, seenObjects := wordSet{}, wordSet{}
	for _, e := range tools {
		for _, p := range []phrase{e.name, e.description} {
			for _, t := range p {
				if tags := t.pointsAt(); tags != 0 && seenWords.add(t) {
					words.add(tags)
				}
			}
		}
		for _, t := range e.name.object() {
			if t.objects != 0 && seenObjects.add(t) {
				objects.add(t.objects)
			}
		}
	}
	for bit, count := range words.counts {
		if count > 0 && 2*count+objects.counts[bit] >= 5+len(tools)/8 {
			found |= 1 << bit
		}
	}
	return found
}

// A wordSet holds words, whether singular or plural.
type wordSet map[string]bool

// add reports whether the word is new.
func (s wordSet) add(t term) bool {
	isNew := !s[t.root()]
	s[t.root()] = true
	return isNew
}

// A tally counts categories, to find those that come up often enough.
type tally struct {
	enough  int
	counts  [64]int
	reached tag
}

func (t *tally) add(tags tag) {
	for ; tags != 0; tags &= tags - 1 {
		bit := bits.TrailingZeros64(uint64(tags))
		if t.counts[bit]++; t.counts[bit] >= t.enough {
			t.reached |= 1 << bit
		}
	}
}
