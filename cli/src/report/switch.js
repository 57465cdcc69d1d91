for (const track of document.querySelectorAll(".track")) {
  const players = [...track.querySelectorAll("audio")];
  track.querySelectorAll("input").forEach((button, chosen) => button.addEventListener("change", () => {
    const [from, to] = [players[1 - chosen], players[chosen]];
    to.currentTime = from.currentTime;
    to.volume = from.volume;
    if (!from.paused) to.play();
    from.pause();
  }));
}
