package problem

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is most likely a misspelling of, or "".
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if len(word) > 2*len(candidate)+2 {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Hint ends a message about an unknown word with the likely one, or else with the choices.
func Hint(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(candidates) == 0 {
		return "; there are none"
	}
	if len(candidates) > 20 {
		return ""
	}
	return "; the choices are " + strings.Join(slices.Sorted(slices.Values(candidates)), ", ")
}
