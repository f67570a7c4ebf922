package classify

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/schema"
	"github.com/callgate/callgate/internal/wire"
)

// A role says how the server may use an argument. Zero means that nothing is known.
type role uint16

const (
	roleText     role = 1 << iota // prose or a document
	rolePath                      // names a file or folder
	roleFolder                    // names a folder, which other paths may be relative to
	roleOutput                    // names a file to write
	roleURL                       // names an address
	roleFetched                   // names an address that the server reaches
	roleHost                      // names a machine, which the server may only keep a record of
	roleActs                      // true makes a read change something
	roleProgram                   // shell, code or SQL
	roleSelector                  // picks what the tool does
	roleKind                      // picks what the tool acts on
	roleReveals                   // true puts secrets into the result
	roleMasks                     // false does
	roleFigure                    // an id or a quantity, whose 1 does not mean true
	roleBulk                      // true widens the call to many objects
)

const (
	maxParamDepth = 8
	maxParamProse = 300 // bytes of an argument's description that are read
	maxChoices    = 256 // values of one enumeration that are read
)

// A param is one property of a schema, at any depth.
type param struct {
	name     string
	words    phrase
	about    phrase // the first sentence of its description
	top      bool
	required bool // as is each object above it
	scalar   bool // numbers or booleans, which can name nothing
	flag     bool // a boolean
	object   bool
	uri      bool  // its format says so
	types    uint8 // all that its schema allows
	choices  []string

	inventory bool // nothing in its tool says that it connects to a host
}

// free reports whether the caller may put any text in it.
func (p *param) free() bool { return !p.scalar && !p.object && len(p.choices) == 0 }

// head returns the word that says what the argument is: the URL of "image_url",
// and the path of "path_to_read".
func (p *param) head() term {
	words := p.words.object()
	if i := slices.IndexFunc(words, func(t term) bool { return t.is(tagTo) }); i > 0 {
		words = words[:i]
	}
	if len(words) > 1 && words.last().text == "name" && words[len(words)-2].is(tagFile|tagFolder|tagKind) {
		words = words[:len(words)-1]
	}
	return words.last()
}

// describedAs reports whether the description opens by calling the argument one of these.
func (p *param) describedAs(tags tag) bool {
	opening := p.about.object()
	opening = opening[:min(len(opening), 4)]
	i := slices.IndexFunc(opening, func(t term) bool { return t.is(tags) })
	return i >= 0 && !opening.has(tagText)
}

func (p *param) role() role {
	var r role
	head := p.head()
	if p.words.has(tagBulk) {
		r |= roleBulk
	}
	if p.isID() || p.scalar && !p.flag && len(p.words) > 1 {
		r |= roleFigure
	}
	if head.is(tagSelector) && len(p.words) <= 2 {
		r |= roleSelector
	}
	if head.is(tagKind) || head.text == "path" {
		r |= roleKind
	}
	if len(p.words) > 0 && p.words[0].is(anyWrite) && !p.words[0].inflected && (!p.words[0].is(tagNoun) || p.words[0].is(tagMark) && len(p.words) > 2) {
		r |= roleActs
	}
	if p.words.first().cued(cueReveal) || p.words.first().is(tagHolds|tagRead) && p.words.last().is(tagSecret) {
		r |= roleReveals
	} else if p.words.first().cued(cueMask) && p.words.last().is(tagSecret) {
		r |= roleMasks
	}
	if r&(roleReveals|roleMasks) != 0 {
		r &^= roleFigure
	}
	if p.scalar || len(p.choices) > 0 {
		return r
	}
	switch {
	case head.is(tagHost) && p.inventory && !p.uri && !p.about.has(tagOutside|tagWeb|tagURL) && !p.words.has(tagOutside):
		if !strings.HasPrefix(head.text, "ip") { // tools that take one mostly look it up
			r |= roleHost
		}
		return r
	case head.is(tagText) && !p.uri && !p.about.has(tagSQL) && !p.describedAs(tagURL) && !p.namesPath(),
		len(p.words) > 0 && p.words[0].is(tagText) && head.text == "patterns":
		return r | roleText
	case head.is(tagText) && p.namesPath():
		return r // "content, or a path to it": each value shows which
	case p.uri || head.is(tagURL|tagHost) || !head.is(tagFile|tagFolder) && !p.isID() && p.describedAs(tagURL),
		len(p.words) == 2 && p.words[0].is(tagURL) && !p.isID() && !head.is(tagKind|tagText) && p.about.has(tagURL):
		r |= roleURL
		if p.words.has(tagOutside) || p.about.has(tagOutside|tagWeb) || head.is(tagHost) {
			r |= roleFetched
		}
	case head.is(tagShell|tagCode|tagSQL) || p.about.has(tagSQL) || head.text == "args" || head.text == "argv":
		r |= roleProgram
	}
	if head.is(tagFile|tagFolder) || p.namesPath() {
		r |= rolePath
		if p.words.has(tagFolder) {
			r |= roleFolder
		}
		if p.words.has(tagOutput) {
			r |= roleOutput
		}
	}
	return r
}

// namesObject reports whether the argument picks something that the server keeps.
func (p *param) namesObject() bool {
	return p.isID() || p.role()&(rolePath|roleURL) != 0
}

func (p *param) isID() bool { return p.words.last().cued(cueID) }

// mayNameAddress reports whether the argument takes a host that may be only a
// record, or an address on the network in place of a file.
func (p *param) mayNameAddress() bool {
	return p.role()&roleHost != 0 || p.free() && !p.isID() && p.about.has(tagURL) && p.about.has(tagFile) && p.about.has(tagAnd)
}

// isRoute reports whether the argument is an "endpoint" inside the server's own API.
func (p *param) isRoute() bool { return p.head().text == "endpoint" && !p.about.has(tagURL) }

// isReplacement reports whether the argument is a new value, as "new_text" is.
func (p *param) isReplacement() bool {
	return p.words.first().text == "new" || p.words.first().text == "replacement" || p.name == "edits" || p.name == "content"
}

// isFigure reports whether the argument is a number to work on, not that of a record.
func (p *param) isFigure() bool {
	numbers := len(p.words) > 1 && p.words.last().text == "number" && p.words[0].text != "first" && p.words[0].text != "second"
	return p.scalar && !p.flag && !p.isID() && !numbers && !p.words.cued(cuePeriod|cuePaging)
}

// isPayload reports whether the argument is something to store or act with, as
// opposed to a way of picking what to read.
func (p *param) isPayload() bool {
	return p.top && (p.isReplacement() || p.isPrompt() || p.role()&roleOutput != 0 ||
		p.required && (p.object || p.words.last().cued(cuePayload) || p.role()&(rolePath|roleURL) != 0))
}

// isPrompt reports whether the argument goes to a model, whose work is paid for.
func (p *param) isPrompt() bool { return p.words.last().text == "prompt" }

// signsIn reports whether the argument is a token or key that is only there to sign in.
func (p *param) signsIn() bool {
	return strings.HasSuffix(p.head().text, "token") || strings.HasPrefix(p.head().text, "api")
}

// reveals reports whether the argument is a switch that puts secrets into the result.
func (p *param) reveals() bool {
	return p.scalar && (p.role()&(roleReveals|roleMasks) != 0 || p.words.first().is(tagHolds|tagRead) && (p.words.has(tagSecret|tagCredentials) || p.words.last().text == "sensitive"))
}

func (p *param) namesPath() bool {
	return slices.ContainsFunc(p.about, func(t term) bool { return t.is(tagFile) && strings.Contains(t.text, "path") })
}

// A paramReader lists the properties of a schema, following local references.
type paramReader struct {
	vocabulary *vocabulary
	root       wire.Value
	params     []*param
	resolved   map[string]wire.Value
	entered    map[string]bool
	budget     int // bytes that may still be scanned; keeps the cost linear
}

// readParams returns a schema's properties, and whether all could be read.
func (v *vocabulary) readParams(root wire.Value) (params []*param, complete bool) {
	r := paramReader{vocabulary: v, root: root, budget: 1<<20 + 32*len(root)}
	r.visit(root, &param{required: true}, 0, 0)
	return r.params, r.budget >= 0
}

// visit adds what node says to the property p, and lists the properties below it.
func (r *paramReader) visit(node wire.Value, p *param, depth, hops int) {
	if r.budget -= len(node) + 16; r.budget < 0 || depth > maxParamDepth || hops > maxParamDepth {
		return
	}
	var properties, required wire.Value
	var typed, list, itemsTyped bool
	for key, value := range node.Members() {
		keyword := string(key.Text())
		typed = typed || slices.Contains(typingKeywords, keyword)
		switch keyword {
		case "description":
			if p.about == nil && depth > 0 {
				text := value.Text()
				p.about = r.vocabulary.read(firstSentence(string(text[:min(len(text), maxParamProse)])))
			}
		case "type":
			list = p.addType(value)
			for each := range value.Elements() {
				list = p.addType(each) || list
			}
		case "format":
			p.uri = p.uri || value.Is("uri") || value.Is("url") || value.Is("iri")
		case "const":
			p.addChoice(value)
		case "enum":
			for choice := range value.Elements() {
				p.addChoice(choice)
			}
		case "properties":
			properties = value
		case "required":
			required = value
		case "items":
			itemsTyped = true
			r.visit(value, p, depth, hops+1)
		case "allOf", "anyOf", "oneOf", "prefixItems":
			for branch := range value.Elements() {
				r.visit(branch, p, depth, hops+1)
			}
		case "$ref":
			r.follow(value.Str(), p, depth, hops+1)
		}
	}
	if !typed || list && !itemsTyped {
		p.types |= typeOther
	}
	needed := map[string]bool{}
	for name := range required.Elements() {
		needed[name.Str()] = true
	}
	for key, value := range properties.Members() {
		name := key.Str()
		child := &param{name: name, words: r.vocabulary.read(name), top: depth == 0, required: p.required && needed[name]}
		r.params = append(r.params, child)
		r.visit(value, child, depth+1, 0)
		child.settleType(value.Get("type"))
	}
}

func (r *paramReader) follow(ref string, p *param, depth, hops int) {
	if r.resolved == nil {
		r.resolved, r.entered = map[string]wire.Value{}, map[string]bool{}
	}
	target, known := r.resolved[ref]
	if !known && r.budget >= 0 {
		r.budget -= len(r.root) / 8 // skipping over JSON is that much cheaper than reading it
		target = schema.Resolve(r.root, ref)
		r.resolved[ref] = target
	}
	// An object's properties are listed once, however often it is used.
	if r.entered[ref] {
		p.object = true
		return
	}
	r.entered[ref] = target.Get("properties") != nil
	r.visit(target, p, depth, hops)
}

// The types that an argument, or each of its items, may have.
const (
	typeFlag = 1 << iota
	typeNumber
	typeOther
)

// typingKeywords limit a value's type. A schema with none of them takes text too.
var typingKeywords = []string{"type", "$ref", "allOf", "anyOf", "oneOf"}

// addType notes a type, and reports whether it is a list, whose items have their own.
func (p *param) addType(name wire.Value) (list bool) {
	switch {
	case name.Is("boolean"):
		p.types |= typeFlag
	case name.Is("number"), name.Is("integer"):
		p.types |= typeNumber
	case name.Kind() == wire.KindString && !name.Is("null") && !name.Is("array"):
		p.types |= typeOther
		p.object = p.object || name.Is("object")
	}
	return name.Is("array")
}

// settleType sets scalar and flag. A type that the property states itself binds its branches.
func (p *param) settleType(own wire.Value) {
	if own.Is("boolean") || own.Is("number") || own.Is("integer") {
		p.types = 0
		p.addType(own)
	}
	p.scalar = p.types != 0 && p.types&typeOther == 0
	p.flag = p.scalar && p.types&typeFlag != 0
}

func (p *param) addChoice(value wire.Value) {
	if value.Kind() == wire.KindString && len(p.choices) < maxChoices {
		p.choices = append(p.choices, value.Str())
	}
}

// propertyNames returns every name that the schema declares, used or not.
func propertyNames(root wire.Value) []string {
	var names []string
	root.Walk(func(leaf wire.Leaf) bool {
		if n := len(leaf.Path); leaf.IsName && n > 1 && len(leaf.Path[n-2].Name) == len(`"properties"`) && leaf.Path[n-2].Name.Is("properties") {
			names = append(names, leaf.Value.Str())
		}
		return true
	})
	return names
}
