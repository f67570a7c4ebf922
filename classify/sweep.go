package classify

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/wire"
)

// A Sweep is where a call reads inside every file, as grep does.
type Sweep struct {
	Paths    []Target // of which any may be a folder
	Unplaced bool     // the call doesn't say where, so the server starts from its own folders
	Optional bool     // the tool has an argument that could have said
}

// A sweeper is what is known of a tool that may search or pack folders.
type sweeper struct {
	ofFiles bool     // it does so even if a call names no folder
	places  []string // the arguments that say where
}

// Sweep returns where a call searches or packs the contents of folders, or nil if it
// does neither. Paths are those of the call; namesFolder says that one is a folder.
func (it *Item) Sweep(args wire.Value, paths []Target, namesFolder bool) *Sweep {
	if it.sweeper == nil || !namesFolder && !it.sweeper.ofFiles {
		return nil
	}
	sweep := &Sweep{Unplaced: true, Optional: len(it.sweeper.places) > 0}
	for _, name := range it.sweeper.places {
		if args.Get(name) != nil && slices.ContainsFunc(paths, func(t Target) bool { return t.Argument == name || t.Argument == name+".0" }) {
			sweep.Unplaced = false
		}
	}
	for _, t := range paths {
		// What is searched for, or left out, is not where the search runs.
		name, _, _ := strings.Cut(t.Argument, ".")
		if name != "pattern" && it.roles[name]&roleText == 0 {
			sweep.Paths = append(sweep.Paths, t)
		}
	}
	return sweep
}

func (e *evidence) sweeper(it *Item) *sweeper {
	if !e.sweeps(it.lists) {
		return nil
	}
	s := &sweeper{}
	for _, p := range e.params {
		if p.role()&(roleText|roleOutput) == 0 && !p.words.has(tagText) && (p.words.has(tagFolder) || p.words.last().cued(cuePlace)) {
			s.places = append(s.places, p.name)
		}
	}
	takesPath := e.param(func(p *param) bool { return p.role()&rolePath != 0 }) != nil
	s.ofFiles = slices.ContainsFunc(e.name, func(t term) bool {
		return t.cued(cueSearch|cuePack) && (t.cued(cueContents) || takesPath || it.aboutFiles)
	})
	return s
}

// sweeps tells a search of what files hold from a search of their names, and from
// the many tools, such as git_status, that only work in a folder.
func (e *evidence) sweeps(lists bool) bool {
	named := func(words ...string) bool {
		return slices.ContainsFunc(e.name, func(t term) bool { return slices.Contains(words, t.text) })
	}
	if named("count") && named("match", "matches", "occurrence", "occurrences") { // counts give a file away, a guess at a time
		return true
	}
	if lists && !e.name.cued(cueSearch) {
		return false
	}
	about := slices.Concat(e.name, e.summary)
	switch {
	case !about.cued(cueSearch):
		return about.cued(cuePack) || about.hasFileAfter(func(t term) bool { return t.is(tagBulk) || t.text == "each" || t.text == "every" }) ||
			about.has(tagFolder) && slices.ContainsFunc(about, func(t term) bool { return strings.HasPrefix(t.text, "recursiv") })
	case !lists && !slices.ContainsFunc(about, func(t term) bool { return t.root() == "nam" || t.root() == "filenam" || t.text == "glob" }):
		return true
	case e.name.has(tagFile): // search_files is either, and its first sentence seldom says which
		about = slices.Concat(e.name, e.description)
	}
	within := func(t term) bool { return slices.Contains([]string{"in", "inside", "within", "across"}, t.text) }
	return about.cued(cueContents) || about.hasFileAfter(within) || e.param(func(p *param) bool { return p.words.cued(cueContents) }) != nil
}

// hasFileAfter reports whether the word "file" follows one that passes the test.
func (p phrase) hasFileAfter(test func(term) bool) bool {
	for i := 1; i < len(p); i++ {
		if p[i].root() == "fil" && test(p[i-1]) {
			return true
		}
	}
	return false
}
