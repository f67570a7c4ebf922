package rules

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/classify"
)

// Installed packages are public, though full of test keys, and package managers
// hard-link them from a store. Git's files are named by their hashes and branches.
var unsearched = []string{"node_modules", "site-packages", ".git"}

const (
	anyDepth = -1
	// Counting entries is not enough: one may be a chain of links, or on a slow disk.
	maxSearchTime = 5 * time.Second
)

// A search looks through folders for files that no call may name.
type search struct {
	host       *Host
	classifier *classify.Classifier
	depths     map[string]int    // to which each folder has been read
	guarded    map[fileID]string // the guarded files with several names that otherName has come across
	triedFixed bool              // otherName has looked in the places that are the same for every link
	entries    int
	deadline   time.Time // set by the first step
	gaveUp     bool      // so finding nothing proves nothing
}

func newSearch(host *Host, classifier *classify.Classifier) *search {
	return &search{host: host, classifier: classifier, depths: map[string]int{}, guarded: map[fileID]string{}}
}

// proceed reports whether the search may take another step.
func (s *search) proceed() bool {
	if s.deadline.IsZero() {
		s.deadline = time.Now().Add(maxSearchTime)
	}
	s.gaveUp = s.gaveUp || s.entries > maxScanned || time.Until(s.deadline) < 0
	return !s.gaveUp
}

func (s *search) hasRead(folder string, depth int) bool {
	read := s.depths[folder]
	return read == anyDepth || depth != anyDepth && depth <= read
}

func (s *search) list(folder string) (entries []fs.DirEntry) {
	dir, err := s.host.Open(folder, openFolder, 0)
	if err == nil {
		entries, err = dir.ReadDir(max(1, maxScanned+1-s.entries))
		dir.Close()
	}
	// The server runs as the same user, so it can't list a forbidden folder either. It
	// may well list one whose path is too long here, or when no descriptor is left here.
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, fs.ErrNotExist) {
		s.gaveUp = true
	}
	s.entries += len(entries)
	return entries
}

// walk returns the first file that matches, up to depth levels below a folder.
func (s *search) walk(folder string, depth int, matches func(file string) bool) string {
	if s.hasRead(folder, depth) || !s.proceed() {
		return ""
	}
	if s.depths[folder] = depth; depth != anyDepth {
		depth--
	}
	entries := s.list(folder)
	for _, entry := range entries { // files first: most credentials lie near the top
		if file := filepath.Join(folder, entry.Name()); s.proceed() && !entry.IsDir() && matches(file) {
			return file
		}
	}
	for _, entry := range entries {
		if entry.IsDir() && !slices.Contains(unsearched, entry.Name()) {
			if file := s.walk(filepath.Join(folder, entry.Name()), depth, matches); file != "" {
				return file
			}
		}
	}
	return ""
}

// real follows every link in a path.
func (s *search) real(path string) string {
	return followLinks(path, func(part string) (target string, exists bool) {
		if !s.proceed() {
			return "", false
		}
		return s.host.link(part)
	}, func(string, string) {})
}

// follow returns the file that an entry of a folder is, or links to.
func (s *search) follow(file string) (string, fileState) {
	state := s.host.look(file)
	if state.target != "" {
		file = s.real(file)
		state = s.host.look(file)
	}
	return file, state
}

func (s *search) isGuarded(file string) bool {
	return s.classifier.IsCredential(file) || s.host.protects(file, false) != ""
}

// isSecret leaves out editors' settings, which are guarded against being changed
// and which many a clean project has.
func (s *search) isSecret(file string) bool {
	key := pathKey(file)
	return s.isGuarded(file) && (!isClientConfig(key) || !strings.HasPrefix(path.Base(key), "settings.") || slices.Contains(s.host.protected, key))
}

// secretIn returns a secret file that a server would read if it went through the
// places that are folders, following links; or else the hard links that it would read.
func (s *search) secretIn(places []string) (secret string, links []hardLink) {
	matches := func(file string) bool {
		target, state := s.follow(file)
		if state.hardLinked {
			links = append(links, hardLink{path: target, id: state.id})
		} else if state.folder {
			places = append(places, target)
		}
		return s.isSecret(file) || target != file && s.isSecret(target)
	}
	for i := 0; i < len(places) && s.proceed(); i++ {
		if !filepath.IsAbs(places[i]) {
			continue
		}
		folder := s.real(places[i])
		if !s.host.state(folder).folder {
			continue
		}
		// This spares a walk of the home folder or the whole disk.
		for _, file := range s.host.protected {
			if inside(file, pathKey(folder)) && s.host.state(file).exists {
				return file, nil
			}
		}
		if file := s.walk(folder, anyDepth, matches); file != "" {
			return file, nil
		}
	}
	return "", links
}

// A hardLink is one name of a file that has several.
type hardLink struct {
	argument, path string
	id             fileID
}

// otherName finds a hard link that is also a guarded file. No system lists a
// file's names, so it looks where guarded files are kept: among Callgate's own,
// in the folders above each link, in the home folder's hidden ones, and in the server's.
// It reads no folder again when it is asked about further links.
func (s *search) otherName(links []hardLink) (link hardLink, other string) {
	note := func(file string) bool {
		if s.isGuarded(file) {
			if _, state := s.follow(file); state.hardLinked && s.guarded[state.id] == "" {
				s.guarded[state.id] = file
			}
		}
		return false
	}
	try := func(folder string, depth int) {
		if !s.hasRead(folder, depth) && s.host.state(s.real(folder)).folder {
			s.walk(folder, depth, note)
		}
	}
	found := func() bool {
		i := slices.IndexFunc(links, func(l hardLink) bool { return s.guarded[l.id] != "" })
		if i >= 0 {
			link, other = links[i], s.guarded[links[i].id]
		}
		return i >= 0
	}
	if !s.triedFixed {
		for _, file := range s.host.protected {
			note(file)
			try(file, 2)
		}
	}
	inProject := false
	for _, l := range links {
		for below, folder := l.path, filepath.Dir(l.path); folder != below && !s.gaveUp; below, folder = folder, filepath.Dir(folder) {
			try(folder, 1)
		}
		inProject = inProject || !slices.ContainsFunc(strings.Split(l.path, "/"), func(name string) bool { return slices.Contains(unsearched, name) })
	}
	if home, err := os.UserHomeDir(); err == nil && !s.triedFixed {
		try(home, 1)
		entries, _ := os.ReadDir(home)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), ".") {
				try(filepath.Join(home, entry.Name()), 2)
			}
		}
	}
	s.triedFixed = true
	for _, folder := range s.host.given {
		if inProject && !found() {
			try(folder, anyDepth)
		}
	}
	found()
	return link, other
}

// otherNames returns the search for other names of hard links, which a host that
// remembers keeps.
func (h *Host) otherNames(classifier *classify.Classifier) *search {
	if h.names == nil {
		h.names = newSearch(h, classifier)
	}
	return h.names
}

// ForList returns a host for one goroutine's decisions on the items of one message.
// They share one search for the other names of hard links, and its limits.
func (h *Host) ForList(p *Policy) *Host {
	if !h.local() {
		return h
	}
	shared := *h
	shared.names = newSearch(h, p.classifier)
	return &shared
}
