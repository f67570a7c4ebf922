package classify

import (
	"maps"
	"slices"

	"github.com/callgate/callgate/internal/wire"
)

// A Classifier judges definitions by a vocabulary. It is safe for concurrent use.
type Classifier struct {
	vocabulary func() *vocabulary
}

// New returns a classifier that also knows the given terms, listed by category.
func New(extra map[string][]string) (*Classifier, error) {
	if len(extra) == 0 {
		return &Classifier{builtIn}, nil
	}
	v, err := extendedVocabulary(extra)
	if err != nil {
		return nil, err
	}
	return &Classifier{func() *vocabulary { return v }}, nil
}

// Tools judges the tools of one server, and returns them in the same order.
// What the other tools are about can make a verdict stricter, never milder.
func (c *Classifier) Tools(definitions []wire.Value) []*Item {
	v := c.vocabulary()
	all := make([]*evidence, len(definitions))
	for i, definition := range definitions {
		all[i] = v.gather(definition)
		all[i].verb = all[i].deed()
	}
	whole := survey(all)
	items := make([]*Item, len(all))
	for i, e := range all {
		e.server = whole
		own := jargon(all[i : i+1]) // a large server must not drown out what one tool shows alone
		e.fields, e.alone = e.fields|own, own|e.shows()
		it := e.item(Tool, definitions[i], propertyNames(definitions[i].Get("inputSchema")))
		it.Verdict, it.removes, it.sweeper = e.judge(e.verb), removes(e.verb), e.sweeper(it)
		e.judgeActions(it, e.verb)
		it.listBases()
		items[i] = it.WithApp(definitions[i])
	}
	return items
}

// Prompt judges a prompt. Getting one only returns text, so what it is about
// decides, not what it tells the model to do.
func (c *Classifier) Prompt(definition wire.Value) *Item {
	v := c.vocabulary()
	e := v.gather(definition)
	var names []string
	for argument := range definition.Get("arguments").Elements() {
		name := argument.Get("name").Str()
		names = append(names, name)
		e.params = append(e.params, &param{name: name, words: v.read(name), top: true})
	}
	it := e.item(Prompt, definition, names)
	it.does(EffectRead, RiskLow)
	it.because("a prompt only returns text")
	if !e.judgeSecret(&it.Verdict) {
		e.judgeSubject(&it.Verdict)
	}
	return it
}

// IsCredential reports whether a path names a file or folder that holds
// credentials. Call checks paths as they are spelled; this is for where their
// symbolic links lead.
func (c *Classifier) IsCredential(path string) bool { return c.vocabulary().isCredential(path, true) }

// item starts an item, with what Call needs to know of its arguments.
func (e *evidence) item(kind Kind, definition wire.Value, names []string) *Item {
	it := &Item{
		Kind: kind, Name: definition.Get("name").Str(), Definition: definition, vocabulary: e.vocabulary,
		roles: make(map[string]role, len(names)), folded: make(map[string]bool, len(names)),
	}
	it.aboutFiles = (e.name.tags()|e.summary.tags()|e.theme)&(tagFile|tagFolder) != 0
	it.lists = !e.name.has(tagText) && slices.ContainsFunc(e.name, func(t term) bool { return slices.Contains(listingWords, t.text) }) ||
		slices.EqualFunc(e.name, []string{"search", "files"}, func(t term, word string) bool { return t.text == word })
	it.aboutSecrets = (e.name.tags()|e.description.tags())&tagSecret != 0
	for _, p := range e.params {
		it.aboutSecrets = it.aboutSecrets || p.reveals() && (p.words.has(tagSecret) || p.about.has(tagSecret))
		r := p.role()
		if other, seen := it.roles[p.name]; seen {
			r = (r|other)&^roleText | r&other&roleText
		}
		it.roles[p.name] = r
	}
	for _, name := range names {
		if _, seen := it.roles[name]; !seen {
			it.roles[name] = e.vocabulary.roleOf(name)
		}
		it.folded[wire.Fold(name)] = true
	}
	return it
}

var listingWords = []string{"list", "ls", "glob", "find", "tree", "count", "info"}

// roleOf tells an argument's role from its name alone.
func (v *vocabulary) roleOf(name string) role {
	return (&param{words: v.read(name)}).role()
}

// Lowest returns the mildest Base that any call could have.
func (it *Item) Lowest() *Verdict {
	if it.lowest != nil {
		return it.lowest
	}
	return &it.Verdict
}

// Bases returns every Base that a call could have, the item's own verdict first.
// The slice must not be changed.
func (it *Item) Bases() []*Verdict {
	if it.bases == nil {
		return []*Verdict{&it.Verdict}
	}
	return it.bases
}

func (it *Item) listBases() {
	it.bases = []*Verdict{&it.Verdict}
	for _, name := range slices.Sorted(maps.Keys(it.actions)) {
		it.bases = append(it.bases, it.actions[name].verdict)
	}
}

// Declares reports whether name is a property anywhere in the item's schema, or
// else differs from one only in letter case.
func (it *Item) Declares(name string) (exact, variant bool) {
	if _, exact = it.roles[name]; exact {
		return true, false
	}
	return false, it.folded[wire.Fold(name)]
}
