package mock

import (
	"bytes"
	"image"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"codeberg.org/go-pdf/fpdf"
	"github.com/stretchr/testify/require"
)

// PNG makes a square picture.
func PNG(side int) []byte {
	picture := image.NewGray(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(picture.Pix) // noise, so that it does not compress
	var out bytes.Buffer
	_ = png.Encode(&out, picture)
	return out.Bytes()
}

// PDF makes a page for each text. A page with none has a picture, as a scan does.
func PDF(t testing.TB, pictureSide int, pages ...string) []byte {
	pdf := fpdf.New("P", "mm", "A4", "")
	pdf.SetFont("Helvetica", "", 12)
	for _, text := range pages {
		if pdf.AddPage(); text == "" || strings.HasPrefix(text, "scan:") {
			pdf.RegisterImageOptionsReader("scan", fpdf.ImageOptions{ImageType: "png"}, bytes.NewReader(PNG(pictureSide)))
			pdf.Image("scan", 10, 10, 190, 270, false, "", 0, "")
		}
		for y, line := range strings.Split(text, "\n") {
			for x, cell := range strings.Split(line, "\t") {
				pdf.Text(10+40*float64(x), 20+8*float64(y), pdf.UnicodeTranslatorFromDescriptor("")(cell))
			}
		}
	}
	var out bytes.Buffer
	require.NoError(t, pdf.Output(&out))
	return out.Bytes()
}
